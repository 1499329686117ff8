package spillway;

import java.nio.ByteBuffer;
import java.nio.channels.WritableByteChannel;

/** A block that is being written. Nobody sees it until it is sealed, and closing first drops it. */
public final class StreamWriter implements WritableByteChannel {
  private final NativeView.Source nativeViews;
  private final Handle handle;

  StreamWriter(NativeView.Source nativeViews, long stream) {
    this.nativeViews = nativeViews;
    handle = nativeViews.client().child("stream", stream, Native::freeStream);
  }

  /** Writes all that remains. If that fails, the position says how much was written. */
  @Override
  public synchronized int write(ByteBuffer from) {
    int size = from.remaining();
    try (Scratch scratch = Scratch.borrow()) {
      do {
        ByteBuffer piece = scratch.pieceOf(from);
        if (!from.isDirect()) {
          piece.put(0, from, from.position(), piece.remaining());
        }
        handle.run(stream -> Native.write(stream, piece, 0, piece.remaining()));
        from.position(from.position() + piece.remaining());
      } while (from.hasRemaining());
    }
    return size;
  }

  /** Returns how many bytes have been written. */
  public synchronized long size() {
    return handle.call(Native::written);
  }

  /** Makes the block visible, and immutable. */
  public synchronized void seal() {
    handle.run(stream -> Native.sealStream(stream, 0));
  }

  /** Seals the block and pins it in one step, so that it cannot be evicted in between. */
  public synchronized View sealToView() {
    return handle.call(stream -> nativeViews.view(view -> Native.sealStream(stream, view)));
  }

  @Override
  public boolean isOpen() {
    return handle.isOpen();
  }

  @Override
  public void close() {
    handle.close();
  }
}
