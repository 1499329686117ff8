package spillway.spark;

import java.nio.ByteBuffer;
import java.util.BitSet;
import java.util.Optional;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.util.MemoryUtil;
import org.apache.spark.sql.util.ArrowUtils;
import spillway.Client;
import spillway.SpillwayException;
import spillway.SpillwayException.Code;
import spillway.StreamReader;
import spillway.View;

/** A block that is pinned for a task. Closing it twice is harmless. */
interface OpenBlock extends Source, Footer.Bytes, AutoCloseable {
  long size();

  @Override
  void close();

  static Optional<OpenBlock> open(Client store, String name, Optional<Encryption> encryption) {
    return store.prefetch(name)
        ? store.get(name).map(view -> of(view, encryption))
        : store
            .openStream(name)
            .map(reader -> new Copied(new OnDisk(reader, () -> store.remove(name)), encryption));
  }

  static OpenBlock of(View view, Optional<Encryption> encryption) {
    InMemory block = new InMemory(view);
    return encryption.isEmpty() ? block : new Copied(block, encryption);
  }

  static boolean isDamage(SpillwayException failure) {
    return failure.code() == Code.CORRUPT || failure.code() == Code.IO;
  }

  /** A block's bytes, as the store has them. */
  interface Stored {
    long size();

    /** Fills the buffer, unless the block ends first. */
    void copy(ByteBuffer into, long offset);

    void close();
  }

  /** Read in place. */
  record InMemory(View view) implements OpenBlock, Stored {
    @Override
    public long size() {
      return view.size();
    }

    @Override
    public ByteBuffer read(long offset, int length) {
      return view.buffer(offset, length);
    }

    @Override
    public long load(Stripe stripe, BitSet buffers) {
      return MemoryUtil.getByteBufferAddress(view.buffer(0, 1));
    }

    @Override
    public void copy(ByteBuffer into, long offset) {
      into.put(view.buffer(offset, (int) Math.min(into.remaining(), size() - offset)));
    }

    @Override
    public void close() {
      view.close();
    }
  }

  /** Stays on disk. */
  record OnDisk(StreamReader reader, Runnable discard) implements Stored {
    @Override
    public long size() {
      return reader.size();
    }

    @Override
    public void copy(ByteBuffer into, long offset) {
      try {
        reader.seek(offset);
        reader.read(into);
      } catch (SpillwayException e) {
        if (isDamage(e)) {
          discard.run(); // So that the task's next attempt computes it.
        }
        throw e;
      }
    }

    @Override
    public void close() {
      reader.close();
    }
  }

  /** Is on disk or encrypted. Only the frames that hold wanted columns are copied out. */
  final class Copied implements OpenBlock {
    // What the store checks, and so reads, as one.
    private static final int FRAME = 1 << 20;

    private final Stored stored;
    private final Optional<Encryption> encryption;
    private byte[] header;
    private ArrowBuf window;

    Copied(Stored stored, Optional<Encryption> encryption) {
      this.stored = stored;
      this.encryption = encryption;
    }

    @Override
    public long size() {
      return stored.size();
    }

    @Override
    public ByteBuffer read(long offset, int length) {
      ByteBuffer bytes = ByteBuffer.allocate(length);
      fill(bytes, offset);
      return bytes.flip();
    }

    @Override
    public long load(Stripe stripe, BitSet buffers) {
      BitSet frames = new BitSet();
      buffers.stream()
          .filter(buffer -> stripe.lengths()[buffer] != 0)
          .forEach(
              buffer -> {
                long offset = stripe.offsets()[buffer];
                frames.set(frameOf(offset), frameOf(offset + stripe.lengths()[buffer] - 1) + 1);
              });
      if (frames.isEmpty()) {
        return 0;
      }
      long start = (long) frames.nextSetBit(0) * FRAME;
      reserve((long) frames.length() * FRAME - start);
      for (int first = frames.nextSetBit(0); first >= 0; ) {
        int end = frames.nextClearBit(first);
        long offset = (long) first * FRAME;
        fill(window.nioBuffer(offset - start, Math.multiplyExact(end - first, FRAME)), offset);
        first = frames.nextSetBit(end);
      }
      return window.memoryAddress() - start;
    }

    private static int frameOf(long offset) {
      return (int) (offset / FRAME);
    }

    private void reserve(long size) {
      if (window == null || window.capacity() < size) {
        freeWindow();
        window = ArrowUtils.rootAllocator().buffer(size);
      }
    }

    private void fill(ByteBuffer into, long offset) {
      stored.copy(into, offset);
      encryption.ifPresent(cipher -> cipher.decrypt(header(), offset, into.duplicate().flip()));
    }

    private byte[] header() {
      if (header == null) {
        ByteBuffer bytes = ByteBuffer.allocate(Encryption.HEADER);
        stored.copy(bytes, 0);
        header = bytes.array();
      }
      return header;
    }

    private void freeWindow() {
      if (window != null) {
        window.close();
        window = null;
      }
    }

    @Override
    public void close() {
      freeWindow();
      stored.close();
    }
  }
}
