package spillway.spark.columns;

import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.columnar.CachedBatch;
import org.apache.spark.sql.types.DataType;
import scala.collection.AbstractIterator;
import scala.collection.Iterator;

/** Turns rows into batches, one at a time. */
public final class Encoder extends AbstractIterator<EncodedBatch> {
  // Of rows. It bounds the heap that a task needs to write a batch, or to read one.
  private static final int MOST_BYTES = 8 << 20;
  private static final int FIRST_CAPACITY = 128;

  private final Iterator<InternalRow> rows;
  private final DataType[] types;
  private final int rowsPerBatch;
  private final Readers readers;
  private final ColumnBuilder[] columns;
  private final Output out = new Output();
  private UnsafeProjection toUnsafe; // Made when it is needed, which is seldom.
  private int capacity;
  private long rowsSoFar;
  private long plainBytesSoFar;

  /** The rows are that task's. */
  public Encoder(Iterator<InternalRow> rows, DataType[] types, int rowsPerBatch, TaskContext task) {
    this.rows = rows;
    this.types = types;
    this.rowsPerBatch = rowsPerBatch;
    readers = new Readers(task, () -> {});
    columns =
        IntStream.range(0, types.length)
            .mapToObj(column -> new ColumnBuilder(column, types[column]))
            .toArray(ColumnBuilder[]::new);
  }

  @Override
  public boolean hasNext() {
    boolean hasRows = rows.hasNext();
    readers.admit(); // A source may end early once the task has, and that must not be cached.
    return hasRows;
  }

  @Override
  public EncodedBatch next() {
    int count = 0;
    long bytes = 0;
    do {
      bytes += add(count++, asUnsafe(rows.next()));
    } while (count < rowsPerBatch && bytes < MOST_BYTES && rows.hasNext());

    byte[][] chunks = new byte[columns.length][];
    long plainBytes = 0;
    for (int column = 0; column < columns.length; column++) {
      out.clear();
      plainBytes += columns[column].finish(count, out);
      chunks[column] = Arrays.copyOf(out.array(), out.size() + ColumnChunk.SLACK);
    }
    rowsSoFar += count;
    plainBytesSoFar += plainBytes;
    return new EncodedBatch(count, plainBytes, chunks);
  }

  private int add(int index, UnsafeRow row) {
    if (index == capacity) {
      capacity = (int) Math.min(Math.max(FIRST_CAPACITY, 2L * index), Math.max(1, rowsPerBatch));
      Arrays.stream(columns).forEach(column -> column.reserve(capacity));
    }
    for (ColumnBuilder column : columns) {
      column.set(index, row);
    }
    return row.getSizeInBytes();
  }

  private UnsafeRow asUnsafe(InternalRow row) {
    if (row instanceof UnsafeRow unsafe) {
      return unsafe;
    }
    if (toUnsafe == null) {
      toUnsafe = UnsafeProjection.create(types);
    }
    return toUnsafe.apply(row);
  }

  /** Returns how many it has encoded. */
  public long rows() {
    return rowsSoFar;
  }

  /** Returns the size of those rows in Spark's statistics. */
  public long plainBytes() {
    return plainBytesSoFar;
  }

  /** Returns these batches, which it has made, and then those that are left. */
  public Iterator<CachedBatch> forScan(List<EncodedBatch> first) {
    return new Chain<EncodedBatch>(Scala.list(first).iterator(), () -> this)
        .map(batch -> batch.toBatch(readers));
  }
}
