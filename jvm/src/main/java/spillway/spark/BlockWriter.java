package spillway.spark;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.UnaryOperator;
import spillway.StreamWriter;
import spillway.spark.columns.ColumnChunk;
import spillway.spark.columns.EncodedBatch;

/** Writes a partition's batches as stripes. After a failure, each batch is in one of its lists. */
final class BlockWriter {
  private static final int STRIPE_BYTES = 16 << 20;
  private static final int HEAP_PER_ARRAY = 32;

  final List<Stripe> written = new ArrayList<>();
  final List<EncodedBatch> unwritten = new ArrayList<>();
  private final StreamWriter block;
  private final Optional<Encryption> encryption;
  private UnaryOperator<ByteBuffer> encrypt; // Null until the block is begun.
  private long unwrittenBytes;
  private long position;

  BlockWriter(StreamWriter block, Optional<Encryption> encryption) {
    this.block = block;
    this.encryption = encryption;
  }

  void add(EncodedBatch batch) {
    unwritten.add(batch);
    unwrittenBytes += HEAP_PER_ARRAY;
    for (byte[] chunk : batch.chunks()) {
      unwrittenBytes += HEAP_PER_ARRAY + chunk.length;
    }
    if (unwrittenBytes >= STRIPE_BYTES) {
      written.add(writeStripe());
      unwritten.clear();
      unwrittenBytes = 0;
    }
  }

  /** The last stripe counts as unwritten until the block is sealed, as that too can fail. */
  void seal(String name) {
    List<Stripe> all = new ArrayList<>(written);
    if (!unwritten.isEmpty()) {
      all.add(writeStripe());
    }
    begin();
    try {
      write(Footer.encode(name, all, position));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    block.seal();
  }

  private Stripe writeStripe() {
    begin();
    final long start = position;
    int columns = unwritten.get(0).chunks().length;
    int[] bounds = new int[columns * unwritten.size() + 1];
    int chunk = 0;
    for (int column = 0; column < columns; column++) {
      for (EncodedBatch batch : unwritten) {
        write(batch.bytesOf(column));
        bounds[++chunk] = Math.toIntExact(position - start);
      }
    }
    write(ByteBuffer.allocate(ColumnChunk.SLACK));
    return new Stripe(
        start,
        unwritten.stream().mapToInt(EncodedBatch::rows).toArray(),
        unwritten.stream().mapToLong(EncodedBatch::plainBytes).toArray(),
        bounds);
  }

  private void begin() {
    if (encrypt != null) {
      return;
    }
    encrypt = UnaryOperator.identity();
    encryption.ifPresent(
        cipher -> {
          byte[] header = Encryption.newHeader();
          write(ByteBuffer.wrap(header));
          encrypt = cipher.after(header);
        });
  }

  private void write(ByteBuffer bytes) {
    if (bytes.hasRemaining()) {
      position += block.write(encrypt.apply(bytes));
    }
  }
}
