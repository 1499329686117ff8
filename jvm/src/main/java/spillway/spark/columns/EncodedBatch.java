package spillway.spark.columns;

import java.nio.ByteBuffer;
import org.apache.spark.unsafe.Platform;

/**
 * A batch on the heap.
 *
 * @param plainBytes what Spark's statistics count for it
 * @param chunks one for each column, each followed by {@link ColumnChunk#SLACK}
 */
public record EncodedBatch(int rows, long plainBytes, byte[][] chunks) {
  /** Returns a column's chunk, without the slack. */
  public ByteBuffer bytesOf(int column) {
    return ByteBuffer.wrap(chunks[column], 0, lengthOf(column));
  }

  private int lengthOf(int column) {
    return chunks[column].length - ColumnChunk.SLACK;
  }

  Batch toBatch(Readers readers) {
    return new Batch(
        rows,
        plainBytes,
        readers,
        column ->
            new ColumnChunk(chunks[column], Platform.BYTE_ARRAY_OFFSET, lengthOf(column), rows));
  }
}
