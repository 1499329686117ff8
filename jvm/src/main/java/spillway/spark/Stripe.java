package spillway.spark;

import java.util.List;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.columnar.CachedBatch;
import scala.collection.Iterator;
import scala.jdk.javaapi.CollectionConverters;

/**
 * One Arrow record batch. It is large, so that a column can be read from disk on its own, and Spark
 * sees it as many small batches, so that it can skip them.
 *
 * @param rowCounts of Arrow's field nodes, in its order
 * @param offsets of Arrow's buffers, in its order, from the base that a {@link Source} gives
 */
record Stripe(
    long[] rowCounts, long[] nullCounts, long[] offsets, long[] lengths, List<Slice> slices) {
  record Slice(int firstRow, int rows, UnsafeRow statistics) {}

  Iterator<CachedBatch> batches(Source source, Readers readers) {
    return CollectionConverters.asScala(
        slices.stream()
            .<CachedBatch>map(slice -> new Batch(source, readers, this, slice))
            .iterator());
  }
}
