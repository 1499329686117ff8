package spillway.spark;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.SparkListenerTaskStart;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.util.ThreadUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import spillway.spark.Registry.Executor;
import spillway.spark.columns.Scala;

/**
 * Keeps Spark's tickets true to the stores, as executors and stores come and go.
 *
 * <p>Dynamic allocation holds on to an executor that has a ticket, and a store's blocks need only
 * one. So the tickets of idle executors move to their store's <i>keeper</i>.
 */
final class Reconciler extends SparkListener {
  private static final Logger LOG = LoggerFactory.getLogger(Reconciler.class);

  private record Activity(int tasks, long changedAt) {
    Activity plus(Activity later) {
      return new Activity(Math.max(0, tasks + later.tasks), later.changedAt);
    }
  }

  /** Each executor's store, and which of them are idle. */
  private record Situation(Map<String, String> stores, Set<String> idle) {}

  private final SparkContext spark;
  private final Registry registry;
  private final boolean replenishes;
  private final long idleNanos;
  private final Map<String, Activity> activities = new ConcurrentHashMap<>();
  private final ScheduledExecutorService timer =
      ThreadUtils.newDaemonSingleThreadScheduledExecutor("spillway-tickets");
  private Situation reconciled;

  Reconciler(SparkContext spark, Registry registry) {
    this.spark = spark;
    this.registry = registry;
    var conf = spark.getConf();
    replenishes = conf.getBoolean("spark.storage.replication.proactive", true);
    idleNanos =
        conf.getBoolean("spark.dynamicAllocation.enabled", false)
            ? TimeUnit.SECONDS.toNanos(
                conf.getTimeAsSeconds("spark.dynamicAllocation.executorIdleTimeout", "60s"))
            : Long.MAX_VALUE;
  }

  void start() {
    spark.addSparkListener(this);
    timer.scheduleWithFixedDelay(this::reconcileIfChanged, 1, 1, TimeUnit.SECONDS);
  }

  void stop() {
    timer.shutdownNow();
  }

  @Override
  public void onTaskStart(SparkListenerTaskStart event) {
    activities.merge(
        event.taskInfo().executorId(), new Activity(1, System.nanoTime()), Activity::plus);
  }

  @Override
  public void onTaskEnd(SparkListenerTaskEnd event) {
    activities.computeIfPresent(
        event.taskInfo().executorId(), (id, was) -> was.plus(new Activity(-1, System.nanoTime())));
  }

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
    activities.remove(event.executorId());
  }

  private void reconcileIfChanged() {
    long now = System.nanoTime();
    Map<String, Executor> executors = new HashMap<>();
    Map<String, Long> idleFor = new HashMap<>();
    for (Executor executor : registry.present().toList()) {
      Activity activity = activities.computeIfAbsent(executor.id(), id -> new Activity(0, now));
      executors.put(executor.id(), executor);
      idleFor.put(executor.id(), activity.tasks() > 0 ? 0 : now - activity.changedAt());
    }
    Situation situation =
        new Situation(
            executors.values().stream().collect(Collectors.toMap(Executor::id, Executor::store)),
            idleFor.keySet().stream()
                .filter(id -> idleFor.get(id) >= idleNanos)
                .collect(Collectors.toSet()));
    try {
      if (!situation.equals(reconciled)) {
        reconciled = new Pass(executors, idleFor, situation.idle()).run() ? situation : null;
      }
    } catch (Exception e) { // Scala's checked ones too.
      LOG.debug("The tickets will be looked at again", e);
    }
  }

  private final class Pass {
    private final Map<String, Executor> executors;
    private final Set<String> idle;
    private final Map<String, List<Executor>> byStore;
    private final Map<Holdings, List<List<BlockManagerId>>> tickets = new HashMap<>();
    private final Map<String, Executor> keepers;

    Pass(Map<String, Executor> executors, Map<String, Long> idleFor, Set<String> idle) {
      this.executors = executors;
      this.idle = idle;
      registry.caches().forEach(holdings -> tickets.put(holdings, ticketsOf(holdings.cache())));
      Set<String> ticketed =
          tickets.values().stream()
              .flatMap(List::stream)
              .flatMap(List::stream)
              .map(BlockManagerId::executorId)
              .collect(Collectors.toSet());
      // One that has no ticket may be on its way out already.
      final Comparator<Executor> best =
          Comparator.comparing((Executor executor) -> !ticketed.contains(executor.id()))
              .thenComparing(executor -> idleFor.get(executor.id()));
      byStore = executors.values().stream().collect(Collectors.groupingBy(Executor::store));
      byStore.remove(Attachment.NO_STORE);
      keepers = new HashMap<>();
      byStore.forEach((store, mates) -> keepers.put(store, Collections.min(mates, best)));
    }

    private List<List<BlockManagerId>> ticketsOf(Cache cache) {
      BlockId[] ids =
          IntStream.range(0, cache.partitions()).mapToObj(cache::ticket).toArray(BlockId[]::new);
      return Scala.stream(spark.env().blockManager().master().getLocations(ids))
          .map(holders -> Scala.stream(holders).toList())
          .toList();
    }

    /** Returns whether all went well. */
    boolean run() {
      boolean isWhole = true;
      for (Holdings holdings : tickets.keySet()) {
        List<List<BlockManagerId>> holders = tickets.get(holdings);
        for (int partition = 0; partition < holders.size(); partition++) {
          try {
            reconcile(holdings, partition, holders.get(partition));
          } catch (Rpc.Failure e) { // An executor that is being decommissioned takes no ticket.
            if (e.getCause() instanceof TimeoutException) {
              throw e;
            }
            isWhole = false;
          }
        }
      }
      return isWhole;
    }

    private void reconcile(Holdings holdings, int partition, List<BlockManagerId> ticketed) {
      Cache cache = holdings.cache();
      Map<String, Executor> holders = new HashMap<>(); // By store.
      for (BlockManagerId place : ticketed) {
        Executor executor = executors.get(place.executorId());
        // One whose store has changed is asked, and so withdraws its ticket.
        if (executor != null
            && (holdings.stores(partition).contains(executor.store())
                || holdings.offeredBy(executor, partition))) {
          holders.put(executor.store(), moveIfIdle(holdings, partition, executor));
        }
      }
      for (String store : holdings.stores(partition)) {
        if (holders.size() < cache.copies() && !holders.containsKey(store)) {
          Executor successor = successorIn(store, partition);
          if (successor != null && holdings.offeredBy(successor, partition)) {
            holders.put(store, successor);
          }
        }
      }
      boolean isShort = holders.size() < Math.min(cache.copies(), byStore.size());
      if (replenishes && isShort && !holders.isEmpty()) {
        holders.values().iterator().next().calls().replicate(cache.encode(), partition);
      }
    }

    private Executor moveIfIdle(Holdings holdings, int partition, Executor holder) {
      Executor keeper = keepers.get(holder.store());
      if (holder == keeper
          || !idle.contains(holder.id())
          || !holdings.offeredBy(keeper, partition)) {
        return holder;
      }
      holder.calls().withdraw(holdings.cache().encode(), partition);
      return keeper;
    }

    // Tasks go where the tickets are, so these are spread.
    private Executor successorIn(String store, int partition) {
      List<Executor> busy = new ArrayList<>(byStore.getOrDefault(store, List.of()));
      busy.removeIf(executor -> idle.contains(executor.id()));
      return busy.isEmpty() ? keepers.get(store) : busy.get(partition % busy.size());
    }
  }
}
