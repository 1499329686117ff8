package spillway.spark;

import java.lang.ref.WeakReference;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** What the driver knows of one cache: which stores hold each partition. */
final class Holdings {
  // It leads to the RDD, which Spark's cleaner unpersists only once nothing does.
  private final WeakReference<Counter> counter;
  private final Cache cache;
  private final Map<Integer, Set<String>> stores = new ConcurrentHashMap<>();

  Holdings(Cache cache, Counter counter) {
    this.cache = cache;
    this.counter = new WeakReference<>(counter);
  }

  Cache cache() {
    return cache;
  }

  void count(int partition, long rows, long bytes) {
    Optional.ofNullable(counter.get()).ifPresent(alive -> alive.count(partition, rows, bytes));
  }

  Set<String> stores(int partition) {
    return stores.computeIfAbsent(partition, none -> ConcurrentHashMap.newKeySet());
  }

  /** Has the executor look in its store, and give or withdraw its ticket by what it finds. */
  boolean offeredBy(Registry.Executor executor, int partition) {
    boolean isHeld = executor.calls().offer(cache.encode(), partition);
    if (isHeld) {
      stores(partition).add(executor.store());
    } else {
      stores(partition).remove(executor.store());
    }
    return isHeld;
  }
}
