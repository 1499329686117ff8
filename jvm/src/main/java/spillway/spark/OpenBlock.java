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

  static Optional<OpenBlock> open(Client store, String name) {
    return store.prefetch(name)
        ? store.get(name).map(InMemory::new)
        : store.openStream(name).map(reader -> new OnDisk(reader, () -> store.remove(name)));
  }

  static boolean isDamage(SpillwayException failure) {
    return failure.code() == Code.CORRUPT || failure.code() == Code.IO;
  }

  /** Read in place. */
  record InMemory(View view) implements OpenBlock {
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
    public void close() {
      view.close();
    }
  }

  /** Stays on disk, and only the frames that hold wanted columns are read. */
  final class OnDisk implements OpenBlock {
    // What the store checks, and so reads, as one.
    private static final int FRAME = 1 << 20;

    private final StreamReader reader;
    private final Runnable discard;
    private ArrowBuf window;

    OnDisk(StreamReader reader, Runnable discard) {
      this.reader = reader;
      this.discard = discard;
    }

    @Override
    public long size() {
      return reader.size();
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

    private void freeWindow() {
      if (window != null) {
        window.close();
        window = null;
      }
    }

    @Override
    public void close() {
      freeWindow();
      reader.close();
    }
  }
}
