package spillway.spark;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import org.apache.spark.sql.columnar.CachedBatch;
import scala.collection.Iterator;
import spillway.spark.columns.Scala;

/**
 * Feeds Spark's counts of a cache's partitions, rows and bytes, by which it plans queries. Most
 * versions add up all that they are told, and a count that is short gives wrong results. So the
 * driver tells of each partition once, before it has a ticket, and again only if it has grown.
 */
final class Counter {
  private record Count(int numRows, long sizeInBytes) implements CachedBatch {}

  private final BiFunction<Integer, Iterator<CachedBatch>, Iterator<CachedBatch>> sparks;
  private final Map<Integer, Long> rowsByPartition = new HashMap<>();

  Counter(BiFunction<Integer, Iterator<CachedBatch>, Iterator<CachedBatch>> sparks) {
    this.sparks = sparks;
  }

  synchronized void count(int partition, long rows, long bytes) {
    Long before = rowsByPartition.get(partition);
    if (before != null && before >= rows) {
      return;
    }
    List<CachedBatch> counts = new ArrayList<>(List.of(new Count(0, bytes)));
    for (long left = rows; left > 0; left -= Integer.MAX_VALUE) {
      counts.add(new Count((int) Math.min(left, Integer.MAX_VALUE), 0));
    }
    Versions.runAsTask(
        partition,
        before != null,
        () -> sparks.apply(partition, Scala.<CachedBatch>list(counts).iterator()));
    rowsByPartition.put(partition, rows);
  }
}
