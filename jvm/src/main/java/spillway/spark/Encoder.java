package spillway.spark;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.VectorUnloader;
import org.apache.arrow.vector.ipc.WriteChannel;
import org.apache.arrow.vector.ipc.message.ArrowBlock;
import org.apache.arrow.vector.ipc.message.ArrowBuffer;
import org.apache.arrow.vector.ipc.message.ArrowFieldNode;
import org.apache.arrow.vector.ipc.message.ArrowRecordBatch;
import org.apache.arrow.vector.ipc.message.MessageSerializer;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.columnar.CachedBatch;
import org.apache.spark.sql.execution.arrow.ArrowWriter;
import org.apache.spark.sql.execution.columnar.ArrowCachedBatchSerializer;
import org.apache.spark.sql.execution.columnar.ColumnStats;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DoubleType;
import org.apache.spark.sql.types.FloatType;
import org.apache.spark.sql.util.ArrowUtils;
import scala.collection.AbstractIterator;
import scala.collection.Iterator;

/** Turns a partition's rows into stripes, one at a time, off the heap. */
final class Encoder {
  private static final int STRIPE_BYTES = 16 << 20;
  private static final int STRIPE_ROWS = 1 << 22; // For rows that take no room.

  private final Iterator<InternalRow> rows;
  private final int rowsPerBatch;
  private final DataType[] types;
  private final int[] floatingColumns;
  private final UnsafeProjection packStatistics;
  private final BufferAllocator allocator;
  private final VectorSchemaRoot vectors;
  private final ArrowWriter writer;
  private final Readers readers;
  // Those of the stripe that is in the vectors, until it has been written or handed out.
  private List<Stripe.Slice> pending = List.of();
  private boolean closed;

  Encoder(Table table, Iterator<InternalRow> rows, TaskContext task) {
    this.rows = rows;
    rowsPerBatch = Math.max(1, table.rowsPerBatch());
    types = table.types();
    floatingColumns =
        IntStream.range(0, types.length)
            .filter(i -> types[i] instanceof DoubleType || types[i] instanceof FloatType)
            .toArray();
    packStatistics = UnsafeProjection.create(table.statisticsTypes());
    allocator = ArrowUtils.rootAllocator().newChildAllocator("spillway-encoder", 0, Long.MAX_VALUE);
    vectors = VectorSchemaRoot.create(table.arrowSchema(), allocator);
    writer = ArrowWriter.create(vectors);
    readers = new Readers(task, this::close);
  }

  void writeSchema(WriteChannel out) throws IOException {
    MessageSerializer.serialize(out, vectors.getSchema());
  }

  /** Encodes the next stripe, unless one is waiting. The last one's memory is then gone. */
  boolean hasStripe() {
    readers.admit();
    if (!pending.isEmpty() || closed) {
      return !pending.isEmpty();
    }
    if (!rows.hasNext()) {
      readers.admit(); // A source may end early once the task has, and that must not be cached.
      close();
      return false;
    }
    writer.reset();
    pending = new ArrayList<>();
    int count = 0;
    do {
      Stripe.Slice slice = encodeSlice(count);
      pending.add(slice);
      count += slice.rows();
    } while (count < STRIPE_ROWS && hasRoomAndRows());
    writer.finish();
    return true;
  }

  private boolean hasRoomAndRows() {
    return writer.sizeInBytes() < STRIPE_BYTES && rows.hasNext();
  }

  private Stripe.Slice encodeSlice(int firstRow) {
    ColumnStats[] collectors =
        Arrays.stream(types)
            .map(ArrowCachedBatchSerializer::createColumnStats)
            .toArray(ColumnStats[]::new);
    Object[] notNumbers = new Object[types.length];
    int count = 0;
    do {
      InternalRow row = rows.next();
      writer.write(row);
      for (int i = 0; i < collectors.length; i++) {
        collectors[i].gatherStats(row, i);
      }
      noteNotNumbers(row, notNumbers);
    } while (++count < rowsPerBatch && hasRoomAndRows());
    return new Stripe.Slice(firstRow, count, statistics(collectors, notNumbers));
  }

  // SQL sorts NaN above all, but Spark's collectors pass it over, so its batch would be skipped.
  private void noteNotNumbers(InternalRow row, Object[] notNumbers) {
    for (int i : floatingColumns) {
      if (row.isNullAt(i)) {
        continue;
      }
      if (types[i] instanceof DoubleType) {
        if (Double.isNaN(row.getDouble(i))) {
          notNumbers[i] = Double.NaN;
        }
      } else if (Float.isNaN(row.getFloat(i))) {
        notNumbers[i] = Float.NaN;
      }
    }
  }

  private UnsafeRow statistics(ColumnStats[] collectors, Object[] notNumbers) {
    Object[] fields = new Object[collectors.length * Table.STATISTICS_PER_COLUMN];
    for (int i = 0; i < collectors.length; i++) {
      int first = i * Table.STATISTICS_PER_COLUMN;
      System.arraycopy(
          collectors[i].collectedStatistics(), 0, fields, first, Table.STATISTICS_PER_COLUMN);
      if (notNumbers[i] != null) {
        fields[first + Table.UPPER_BOUND] = notNumbers[i];
      }
    }
    return packStatistics.apply(new GenericInternalRow(fields)).copy();
  }

  /** If this fails, the stripe is still waiting. */
  Stripe writeStripe(WriteChannel out) throws IOException {
    try (ArrowRecordBatch batch = new VectorUnloader(vectors).getRecordBatch()) {
      ArrowBlock written = MessageSerializer.serialize(out, batch);
      long body = written.getOffset() + written.getMetadataLength();
      return finishStripe(
          batch,
          batch.getBuffersLayout().stream()
              .mapToLong(buffer -> body + buffer.getOffset())
              .toArray());
    }
  }

  private Stripe finishStripe(ArrowRecordBatch batch, long[] offsets) {
    Stripe stripe =
        new Stripe(
            batch.getNodes().stream().mapToLong(ArrowFieldNode::getLength).toArray(),
            batch.getNodes().stream().mapToLong(ArrowFieldNode::getNullCount).toArray(),
            offsets,
            batch.getBuffersLayout().stream().mapToLong(ArrowBuffer::getSize).toArray(),
            pending);
    pending = List.of();
    return stripe;
  }

  /** The rows that have not been written, to be read from where they were encoded. */
  Iterator<CachedBatch> remainingBatches() {
    Iterator<Stripe> stripes =
        new AbstractIterator<>() {
          @Override
          public boolean hasNext() {
            return hasStripe();
          }

          @Override
          public Stripe next() {
            try (ArrowRecordBatch batch = new VectorUnloader(vectors).getRecordBatch()) {
              return finishStripe(
                  batch, batch.getBuffers().stream().mapToLong(ArrowBuf::memoryAddress).toArray());
            }
          }
        };
    return stripes.flatMap(stripe -> stripe.batches((same, buffers) -> 0, readers));
  }

  private void close() {
    if (!closed) {
      closed = true;
      vectors.close();
      allocator.close();
    }
  }
}
