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
import org.apache.spark.scheduler.SparkListenerStageCompleted;
import org.apache.spark.scheduler.SparkListenerUnpersistRDD;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.RDDBlockId;
import org.apache.spark.util.ThreadUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import spillway.spark.columns.Scala;

/**
 * The driver's record of which stores hold which partitions. Spark knows only of tickets, and
 * forgets those with their executor, while the store still has the blocks.
 */
final class Registry extends SparkListener implements DriverCalls {
  private static final Logger LOG = LoggerFactory.getLogger(Registry.class);
  // Short, as a task waits meanwhile and another executor may have a replica.
  private static final Duration EXECUTOR_TIMEOUT = Duration.ofSeconds(10);
  private static volatile Registry current;

  record Executor(String id, String host, String store, ExecutorCalls calls, long reportedAt) {}

  private final SparkContext spark;
  private final Duration lease;
  final String application;
  private final Reconciler reconciler;
  private final Map<Integer, Holdings> caches = new ConcurrentHashMap<>();
  // Each executor's latest report, even once it is gone, as its store may then still hold blocks.
  private final Map<String, Executor> executors = new ConcurrentHashMap<>();
  private final Set<String> gone = ConcurrentHashMap.newKeySet();
  private final Map<Integer, Set<Integer>> restarted = new ConcurrentHashMap<>(); // By stage.
  private final ExecutorService removers =
      ThreadUtils.newDaemonCachedThreadPool("spillway-unpersist", 16, 60);

  private Registry(SparkContext spark) {
    this.spark = spark;
    lease = Settings.of(spark.getConf()).lease();
    // Two masters can hand out the same application id, and a host's store may serve both.
    String token = HexFormat.of().toHexDigits(UUID.randomUUID().getLeastSignificantBits(), 12);
    application = Cache.label(spark.appName()) + "-" + token;
    reconciler = new Reconciler(spark, this);
  }

  static void start(SparkContext spark) {
    Registry registry = new Registry(spark);
    Rpc.serve(spark.env().rpcEnv(), DriverCalls.class, registry);
    spark.addSparkListener(registry);
    registry.reconciler.start();
    current = registry;
  }

  static void stop() {
    if (current != null) {
      current.reconciler.stop();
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

  void add(Cache cache, Counter counter) {
    caches.put(cache.rdd(), new Holdings(cache, counter));
  }

  List<Holdings> caches() {
    return List.copyOf(caches.values());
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

  Stream<Executor> present() {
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

  @Override
  public void onStageCompleted(SparkListenerStageCompleted event) {
    if (event.stageInfo().failureReason().isEmpty()) {
      restarted.remove(event.stageInfo().stageId());
    }
  }

  /** Spark's cleaner unpersists an RDD that nobody refers to, without calling the RDD. */
  @Override
  public void onUnpersistRDD(SparkListenerUnpersistRDD event) {
    remove(event.rddId());
  }

  @Override
  public List<String> report(String executor, String host, String store, RpcEndpointRef endpoint) {
    ExecutorCalls calls = Rpc.connect(endpoint, ExecutorCalls.class, EXECUTOR_TIMEOUT);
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

  @Override
  public void count(int rdd, int partition, long rows, long bytes) {
    Holdings holdings = caches.get(rdd);
    if (holdings != null) {
      holdings.count(partition, rows, bytes);
    }
  }

  @Override
  public int countAndHold(int rdd, int partition, String store, long rows, long bytes) {
    count(rdd, partition, rows, bytes);
    return hold(rdd, partition, store);
  }

  private List<String> ticketHolders(int rdd, int partition) {
    var locations =
        spark.env().blockManager().master().getLocations(new RDDBlockId(rdd, partition));
    return Scala.stream(locations).map(BlockManagerId::executorId).toList();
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
    for (Executor executor : present().filter(this::isWithinLease).toList()) {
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
      return holdings.offeredBy(executor, partition);
    } catch (Rpc.Failure e) {
      LOG.debug("Executor {} did not answer", executor.id(), e);
      return false;
    }
  }

  @Override
  public boolean handOver(int rdd, int partition, String executor) {
    Holdings holdings = caches.get(rdd);
    String store = executors.get(executor).store();
    return holdings == null
        || present()
            .filter(mate -> mate.store().equals(store) && !mate.id().equals(executor))
            .anyMatch(mate -> offers(mate, holdings, partition));
  }

  @Override
  public void forget(int rdd, int partition) {
    Holdings holdings = caches.get(rdd);
    if (holdings != null) {
      holdings.stores(partition).clear();
      spark.env().blockManager().master().removeBlock(holdings.cache().ticket(partition));
    }
  }

  @Override
  public void restart(int stage, int partition, long task) {
    restarted.computeIfAbsent(stage, none -> ConcurrentHashMap.newKeySet()).add(partition);
    spark.killTaskAttempt(task, false, "its store failed, so it runs again without the cache");
  }

  @Override
  public boolean wasRestarted(int stage, int partition) {
    return restarted.getOrDefault(stage, Set.of()).contains(partition);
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
