package spillway.spark;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.apache.spark.SparkContext;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.scheduler.ExecutorCacheTaskLocation;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerUnpersistRDD;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.RDDBlockId;
import org.apache.spark.storage.StorageLevel;
import org.apache.spark.util.ThreadUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.jdk.javaapi.CollectionConverters;

/**
 * The driver's record of which stores hold which partitions. Spark knows only of tickets, and
 * forgets those with their executor, while the store still has the blocks.
 */
final class Registry extends SparkListener implements DriverCalls {
  private static final Logger LOG = LoggerFactory.getLogger(Registry.class);
  // Short, as a task waits meanwhile and another executor may have a replica.
  private static final Duration EXECUTOR_PATIENCE = Duration.ofSeconds(10);
  private static volatile Registry current;

  private record Executor(
      String id, String host, String store, ExecutorCalls calls, long reportedAt) {}

  private record Holdings(Cache cache, Map<Integer, Set<String>> storesByPartition) {
    Set<String> stores(int partition) {
      return storesByPartition.computeIfAbsent(partition, none -> ConcurrentHashMap.newKeySet());
    }
  }

  private final SparkContext spark;
  private final Duration lease;
  private final String application;
  private final Map<Integer, Holdings> caches = new ConcurrentHashMap<>();
  // Each executor's latest report, even once it is gone, as its store may then still hold blocks.
  private final Map<String, Executor> executors = new ConcurrentHashMap<>();
  private final Set<String> gone = ConcurrentHashMap.newKeySet();
  private final ExecutorService removers =
      ThreadUtils.newDaemonCachedThreadPool("spillway-unpersist", 16, 60);

  private Registry(SparkContext spark) {
    this.spark = spark;
    lease = Settings.of(spark.getConf()).lease();
    // Two masters can hand out the same application id, and a host's store may serve both.
    String token = HexFormat.of().toHexDigits(UUID.randomUUID().getLeastSignificantBits(), 12);
    application =
        spark.appName().replaceAll("(?s)^(.{40}).*", "$1").replaceAll("\\p{C}", "_") + "-" + token;
  }

  static void start(SparkContext spark) {
    Registry registry = new Registry(spark);
    Rpc.serve(spark.env().rpcEnv(), DriverCalls.class, registry);
    spark.addSparkListener(registry);
    current = registry;
  }

  static void stop() {
    if (current != null) {
      current.removers.shutdown();
      current = null;
    }
  }

  static Registry get() {
    Registry registry = current;
    if (registry == null) {
      throw new IllegalStateException(
          "spillway.spark.CacheSerializer needs spark.plugins=spillway.spark.Plugin,"
              + " set before Spark starts");
    }
    return registry;
  }

  Cache add(int rdd, int partitions, StorageLevel level) {
    Cache cache = Cache.of(application, rdd, partitions, level);
    caches.put(rdd, new Holdings(cache, new ConcurrentHashMap<>()));
    return cache;
  }

  /** The future ends when each store that has an executor has freed the blocks. */
  CompletableFuture<Void> remove(int rdd) {
    Holdings removed = caches.remove(rdd);
    return CompletableFuture.allOf(
        present()
            .filter(executor -> removed != null)
            .map(
                executor ->
                    CompletableFuture.runAsync(
                        () -> removeFrom(executor, removed.cache()), removers))
            .toArray(CompletableFuture<?>[]::new));
  }

  private static void removeFrom(Executor executor, Cache cache) {
    try {
      executor.calls().removeGroup(cache.group());
    } catch (Rpc.Failure e) {
      LOG.warn("{} stays on {} until its lease ends", cache.group(), executor.host(), e);
    }
  }

  /** In the form of RDD.getPreferredLocations. */
  List<String> locations(int rdd, int partition) {
    Holdings holdings = caches.get(rdd);
    Set<String> stores = holdings == null ? Set.of() : holdings.stores(partition);
    return present()
        .filter(executor -> stores.contains(executor.store()))
        .map(executor -> new ExecutorCacheTaskLocation(executor.host(), executor.id()).toString())
        .toList();
  }

  private Stream<Executor> present() {
    return executors.values().stream().filter(executor -> !gone.contains(executor.id()));
  }

  private boolean isWithinLease(Executor executor) {
    return System.nanoTime() - executor.reportedAt() < TimeUnit.NANOSECONDS.convert(lease);
  }

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    gone.add(event.executorId());
    executors
        .values()
        .removeIf(executor -> gone.contains(executor.id()) && !isWithinLease(executor));
  }

  /** Spark's cleaner unpersists an RDD that nobody refers to, without calling the RDD. */
  @Override
  public void onUnpersistRDD(SparkListenerUnpersistRDD event) {
    remove(event.rddId());
  }

  @Override
  public List<String> report(String executor, String host, String store, RpcEndpointRef endpoint) {
    ExecutorCalls calls = Rpc.connect(endpoint, ExecutorCalls.class, EXECUTOR_PATIENCE);
    executors.put(executor, new Executor(executor, host, store, calls, System.nanoTime()));
    return caches.values().stream().map(holdings -> holdings.cache().group()).toList();
  }

  @Override
  public int hold(int rdd, int partition, String store) {
    Holdings holdings = caches.get(rdd);
    if (holdings == null) {
      return Integer.MAX_VALUE; // It has been unpersisted, and needs no more tickets.
    }
    holdings.stores(partition).add(store);
    return ticketHolders(rdd, partition).size();
  }

  private List<String> ticketHolders(int rdd, int partition) {
    var locations =
        spark.env().blockManager().master().getLocations(new RDDBlockId(rdd, partition));
    return CollectionConverters.asJava(locations).stream().map(BlockManagerId::executorId).toList();
  }

  @Override
  public int find(int rdd, int partition) {
    Holdings holdings = caches.get(rdd);
    if (holdings == null) {
      return NOWHERE;
    }
    Set<String> stores = holdings.stores(partition);
    // Spark reads from any ticket, so all that it has must be checked.
    List<String> ticketed = ticketHolders(rdd, partition);
    boolean offered = false;
    List<Executor> others = new ArrayList<>();
    for (Executor executor : present().toList()) {
      if (ticketed.contains(executor.id())) {
        offered |= offers(executor, holdings, partition);
      } else {
        others.add(executor);
      }
    }
    if (offered
        || others.stream()
            .anyMatch(
                other -> stores.contains(other.store()) && offers(other, holdings, partition))) {
      return OFFERED;
    }
    // Any store that is still on the list has no executor that answers. One may soon take its
    // place.
    boolean awaited =
        executors.values().stream().anyMatch(e -> stores.contains(e.store()) && isWithinLease(e));
    return awaited ? HOLDER_IS_AWAY : NOWHERE;
  }

  private static boolean offers(Executor executor, Holdings holdings, int partition) {
    try {
      if (executor.calls().offer(holdings.cache().encode(), partition)) {
        return true;
      }
      holdings.stores(partition).remove(executor.store());
    } catch (Rpc.Failure e) {
      LOG.debug("Executor {} did not answer", executor.id(), e);
    }
    return false;
  }

  @Override
  public Map<String, String> storesFor(int rdd) {
    Map<String, String> stores = new HashMap<>();
    if (caches.containsKey(rdd)) {
      present().forEach(executor -> stores.put(executor.id(), executor.store()));
    }
    return stores;
  }

  @Override
  public boolean isStopping() {
    return spark.isStopped();
  }
}
