package spillway.spark;

import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** What the driver knows of one cache: which stores hold each partition. */
final class Holdings {
  final Counter counter;
  private final Cache cache;
  private final Map<Integer, Set<String>> stores = new ConcurrentHashMap<>();

  Holdings(Cache cache, Counter counter) {
    this.cache = cache;
    this.counter = counter;
  }

  Cache cache() {
    return cache;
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
