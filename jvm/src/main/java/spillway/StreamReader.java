package spillway;

import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;
import java.nio.channels.ReadableByteChannel;

/** Copies a block out piece by piece, and leaves one that is on disk there. */
public final class StreamReader implements ReadableByteChannel {
  private final Handle handle;

  StreamReader(long reader) {
    handle = new Handle("stream", reader, Native::freeReader);
  }

  /** Fills the buffer, unless the block ends first. Returns -1 at its end. */
  @Override
  public synchronized int read(ByteBuffer into) {
    if (into.isReadOnly()) {
      throw new ReadOnlyBufferException();
    }
    int start = into.position();
    int count;
    try (Scratch scratch = Scratch.borrow()) {
      do {
        ByteBuffer piece = scratch.pieceOf(into);
        count = handle.call(reader -> Native.read(reader, piece, 0, piece.remaining()));
        if (!into.isDirect()) {
          into.put(into.position(), piece, 0, count);
        }
        into.position(into.position() + count);
      } while (count != 0 && into.hasRemaining());
    }
    return into.position() == start && into.hasRemaining() ? -1 : into.position() - start;
  }

  /** Moves to this many bytes from the block's start. */
  public synchronized void seek(long position) {
    handle.run(reader -> Native.seek(reader, Native.unsigned(position, "a position")));
  }

  /** Returns where the next read begins. */
  public synchronized long position() {
    return handle.call(Native::readerPosition);
  }

  /** Returns the block's size in bytes. */
  public synchronized long size() {
    return handle.call(Native::readerSize);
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
