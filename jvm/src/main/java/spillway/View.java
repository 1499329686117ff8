package spillway;

import java.nio.ByteBuffer;
import java.util.Objects;

/** A pinned block, read in place. Close it soon, as a pinned block cannot be evicted. */
public final class View implements AutoCloseable {
  private final long size;
  // One of these is null.
  private final Region shared;
  private ByteBuffer copy;
  private final Loans loansOfCopy = new Loans();

  /** Takes what Native.get returned. */
  View(Handle client, long[] fields) {
    long handle = fields[0];
    long address = fields[1];
    size = fields[2];
    if (fields[3] != 0 && size != 0) {
      shared = new Region(client, "view", handle, Native::releaseView, address, size);
      return;
    }
    // The library's private copy is unmapped on release, where the JVM's outlives every slice.
    shared = null;
    try {
      copy = ByteBuffer.allocateDirect(bufferSize("read it with openStream"));
      copy.put(0, Native.wrap(address, (int) size), 0, (int) size);
    } finally {
      Native.releaseView(handle);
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
  public synchronized ByteBuffer buffer(long offset, int length) {
    if (shared != null) {
      return shared.lend(offset, length, true);
    }
    if (copy == null) {
      throw new IllegalStateException("this view is closed");
    }
    Objects.checkFromIndexSize(offset, length, size);
    return loansOfCopy.lend(copy.slice((int) offset, length).asReadOnlyBuffer());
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
  public synchronized void close() {
    copy = null;
    loansOfCopy.revokeAll();
    if (shared != null) {
      shared.close();
    }
  }
}
