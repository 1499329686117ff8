package spillway.spark.columns;

import java.util.function.IntFunction;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.columnar.SimpleMetricsCachedBatch;

/** Where some cached rows are. Nothing is read until a filter or a scan asks for a column. */
public final class Batch implements SimpleMetricsCachedBatch {
  final Readers readers;
  private final long plainBytes;
  private final IntFunction<ColumnChunk> chunks;
  // A filter sets these.
  Selection selection;
  InternalRow statistics;

  /** The function gives a column's chunk, which is good until one of a later batch is asked for. */
  public Batch(int rows, long plainBytes, Readers readers, IntFunction<ColumnChunk> chunks) {
    selection = Selection.all(rows);
    this.plainBytes = plainBytes;
    this.readers = readers;
    this.chunks = chunks;
  }

  ColumnChunk chunk(int column) {
    return chunks.apply(column);
  }

  @Override
  public int numRows() {
    return selection.count();
  }

  @Override
  public long sizeInBytes() {
    return plainBytes;
  }

  @Override
  public InternalRow stats() {
    return statistics;
  }
}
