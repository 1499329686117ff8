package spillway.spark;

import java.nio.ByteBuffer;
import java.util.BitSet;
import java.util.Optional;
import org.apache.arrow.memory.util.MemoryUtil;
import org.apache.spark.storage.StorageUtils;
import org.apache.spark.unsafe.Platform;
import spillway.Client;
import spillway.SpillwayException;
import spillway.SpillwayException.Code;
import spillway.StreamReader;
import spillway.View;
import spillway.spark.columns.ColumnChunk;

/** A block that is pinned for a task. Closing it twice is harmless. */
interface OpenBlock extends Footer.Bytes, AutoCloseable {
  long size();

  /**
   * Returns the address from which the block's offsets count. The stripe's column is there until
   * one of another stripe is asked for.
   */
  long load(Stripe stripe, int column);

  @Override
  void close();

  static Optional<OpenBlock> open(Client store, String name, Optional<Encryption> encryption) {
    return store.prefetch(name)
        ? store.get(name).map(view -> of(view, encryption))
        : store.openStream(name).map(reader -> new Copied(new OnDisk(reader), encryption));
  }

  static OpenBlock of(View view, Optional<Encryption> encryption) {
    InMemory block = new InMemory(view, MemoryUtil.getByteBufferAddress(view.buffer(0, 0)));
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
  record InMemory(View view, long address) implements OpenBlock, Stored {
    @Override
    public long size() {
      return view.size();
    }

    @Override
    public ByteBuffer read(long offset, int length) {
      return view.buffer(offset, length);
    }

    @Override
    public long load(Stripe stripe, int column) {
      return address;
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
  record OnDisk(StreamReader reader) implements Stored {
    @Override
    public long size() {
      return reader.size();
    }

    @Override
    public void copy(ByteBuffer into, long offset) {
      reader.seek(offset);
      reader.read(into);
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
    private ByteBuffer stripeBuffer; // From the first frame of one stripe to its end.
    private Stripe buffered;
    private final BitSet loaded = new BitSet(); // The buffer's frames.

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
    public long load(Stripe stripe, int column) {
      long start = stripe.start() / FRAME * FRAME;
      long size = stripe.end() - start;
      if (stripe != buffered) {
        reserve(size + ColumnChunk.SLACK);
        loaded.clear();
        buffered = stripe;
      }
      long from = stripe.offsetOf(column, 0) - start;
      long to = stripe.offsetOf(column + 1, 0) - start;
      int end = from == to ? 0 : (int) ((to + FRAME - 1) / FRAME);
      int first = loaded.nextClearBit((int) (from / FRAME));
      if (first < end) {
        end = loaded.previousClearBit(end - 1) + 1;
        long offset = (long) first * FRAME;
        int length = Math.toIntExact(Math.min(size, (long) end * FRAME) - offset);
        fill(stripeBuffer.slice((int) offset, length), start + offset);
        loaded.set(first, end);
      }
      return MemoryUtil.getByteBufferAddress(stripeBuffer) - start;
    }

    private void reserve(long size) {
      if (stripeBuffer == null || stripeBuffer.capacity() < size) {
        freeBuffer();
        stripeBuffer = Platform.allocateDirectBuffer(Math.toIntExact(size));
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

    private void freeBuffer() {
      if (stripeBuffer != null) {
        StorageUtils.dispose(stripeBuffer);
        stripeBuffer = null;
      }
    }

    @Override
    public void close() {
      freeBuffer();
      stored.close();
    }
  }
}
