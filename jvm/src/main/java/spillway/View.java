package spillway;

import java.nio.ByteBuffer;
import java.util.Objects;

/** A pinned block, read in place. Close it soon, as a pinned block cannot be evicted. */
public final class View extends BriefLock implements AutoCloseable {
  private final long size;
  // It has one of these until it is closed.
  private NativeView nativeView;
  private ByteBuffer copy;
  // Most views lend one buffer, and that needs no list.
  private ByteBuffer firstSlice;
  private Slices laterSlices;

  /** Takes over a native view that holds a block, even if it throws. */
  View(NativeView filled) {
    size = filled.size();
    if (filled.isShared() && size != 0) {
      nativeView = filled;
    } else {
      copy = copyAndRelease(filled);
    }
  }

  /** The library's private copy is unmapped on release, where the JVM's outlives every slice. */
  private ByteBuffer copyAndRelease(NativeView filled) {
    try {
      int length = bufferSize("read it with openStream");
      return ByteBuffer.allocateDirect(length)
          .put(0, Native.wrap(filled.data(), length), 0, length);
    } finally {
      filled.release(null);
    }
  }

  /** Returns the block's size in bytes. */
  public long size() {
    return size;
  }

  /**
   * Returns a read-only direct buffer of the whole block. It is big-endian, as any new buffer is.
   * Closing the view leaves the buffer empty, so that a read throws. A slice or a duplicate of it
   * then reads arbitrary bytes.
   */
  public ByteBuffer buffer() {
    return buffer(0, bufferSize("take parts of it with buffer(offset, length)"));
  }

  /** Returns a part of the block, on the same terms. */
  public ByteBuffer buffer(long offset, int length) {
    lock();
    try {
      return lend(offset, length);
    } finally {
      unlock();
    }
  }

  private ByteBuffer lend(long offset, int length) {
    if (nativeView == null && copy == null) {
      throw new IllegalStateException("this view is closed");
    }
    Objects.checkFromIndexSize(offset, length, size);
    ByteBuffer slice =
        nativeView != null
            ? nativeView.lend(offset, length)
            : copy.slice((int) offset, length).asReadOnlyBuffer();
    if (firstSlice == null) {
      firstSlice = slice;
      return slice;
    }
    if (laterSlices == null) {
      laterSlices = new Slices();
    }
    return laterSlices.lend(slice);
  }

  private int bufferSize(String remedy) {
    if (size > Integer.MAX_VALUE) {
      throw new SpillwayException(
          SpillwayException.Code.INVALID_ARGUMENT,
          "a block of " + size + " bytes does not fit in one buffer; " + remedy);
    }
    return (int) size;
  }

  @Override
  public void close() {
    lock();
    final NativeView held = nativeView;
    final ByteBuffer slice = firstSlice;
    final Slices later = laterSlices;
    nativeView = null;
    copy = null;
    firstSlice = null;
    laterSlices = null;
    unlock();
    if (later != null) {
      later.revokeAll();
    }
    if (held != null) {
      held.release(slice == null ? null : slice.limit(0));
    } else if (slice != null) {
      Slices.revoke(slice);
    }
  }
}
