package spillway.spark;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.function.BiFunction;
import org.apache.spark.sql.columnar.CachedBatch;
import scala.collection.Iterator;
import spillway.spark.columns.Scala;

/**
 * Feeds Spark's counts of a cache's partitions, rows and bytes, by which it plans queries. Most
 * versions add up all that they are told, and a count that is short gives wrong results. So the
 * driver tells of each partition once, before it has a ticket.
 */
final class Counter {
  private record Count(int numRows, long sizeInBytes) implements CachedBatch {}

  private final BiFunction<Integer, Iterator<CachedBatch>, Iterator<CachedBatch>> sparks;
  private final BitSet counted = new BitSet();

  Counter(BiFunction<Integer, Iterator<CachedBatch>, Iterator<CachedBatch>> sparks) {
    this.sparks = sparks;
  }

  synchronized void count(int partition, long rows, long bytes) {
    if (counted.get(partition)) {
      return;
    }
    List<CachedBatch> counts = new ArrayList<>(List.of(new Count(0, bytes)));
    for (long left = rows; left > 0; left -= Integer.MAX_VALUE) {
      counts.add(new Count((int) Math.min(left, Integer.MAX_VALUE), 0));
    }
    Versions.runAsTask(
        partition, () -> sparks.apply(partition, Scala.<CachedBatch>list(counts).iterator()));
    counted.set(partition);
  }
}
