package spillway.spark;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.RDDBlockId;
import org.apache.spark.storage.StorageLevel;
import org.apache.spark.util.RpcUtils;
import org.apache.spark.util.ThreadUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.Option;
import scala.reflect.ClassTag;
import spillway.PutOptions;
import spillway.SpillwayException;
import spillway.StreamWriter;
import spillway.spark.columns.Scala;

/**
 * An executor's tie to its host's store and to the driver. It keeps the leases, and the tickets.
 */
final class Host implements ExecutorCalls {
  private static final Logger LOG = LoggerFactory.getLogger(Host.class);
  private static final int RENEWALS_PER_LEASE = 6;
  private static volatile Host current;

  final BlockManager blockManager;
  final DriverCalls driver;
  final Attachment store;
  final Backoff reading = new Backoff();
  final Backoff writing = new Backoff();
  final Optional<Encryption> encryption;
  private final PluginContext context;
  final Settings settings;
  private final RpcEndpointRef driverEndpoint;
  private final RpcEndpointRef endpoint;
  private final Set<String> leased = ConcurrentHashMap.newKeySet();
  private final ScheduledExecutorService renewals =
      ThreadUtils.newDaemonThreadPoolScheduledExecutor("spillway-lease", 2);
  private final ExecutorService replications =
      ThreadUtils.newDaemonSingleThreadExecutor("spillway-replicas");
  // In KiB, of the heap that tasks' replicas pass through.
  private final Semaphore sending = new Semaphore((int) (Ticket.MOST_SENT >> 10));

  private Host(PluginContext context, SparkEnv env) {
    this.context = context;
    settings = Settings.of(context.conf());
    blockManager = env.blockManager();
    encryption = Encryption.of(env);
    store = new Attachment(settings, hostName(), this::report);
    driverEndpoint =
        RpcUtils.makeDriverRef(Rpc.nameOf(DriverCalls.class), context.conf(), env.rpcEnv());
    driver =
        Rpc.connect(
            driverEndpoint,
            DriverCalls.class,
            Duration.ofNanos(RpcUtils.askRpcTimeout(context.conf()).duration().toNanos()));
    endpoint = Rpc.serve(env.rpcEnv(), ExecutorCalls.class, this);
  }

  static void start(PluginContext context) {
    Host host = new Host(context, SparkEnv.get());
    current = host;
    Versions.wrapPolicy(host.blockManager, policy -> new DistinctStores(policy, host));
    // Apart, so that the leases outlast a driver that is slow to answer.
    host.repeat(host::learnGroups, "The driver was not reached");
    host.repeat(host::renew, "The cache's leases were not renewed");
  }

  static void stop() {
    Host host = current;
    if (host == null) {
      return;
    }
    current = null;
    host.renewals.shutdownNow();
    host.replications.shutdownNow();
    try {
      if (host.applicationIsOver()) {
        List.copyOf(host.leased).forEach(host::removeGroup);
      }
    } finally {
      host.store.close();
    }
  }

  static Host get() {
    Host host = current;
    if (host == null) {
      throw new IllegalStateException("Spillway's plug-in is not running in this executor");
    }
    return host;
  }

  // PluginContext.hostname() throws on an executor.
  private String hostName() {
    return blockManager.blockTransferService().hostName();
  }

  private List<String> report() {
    return driver.report(context.executorID(), hostName(), store.id(), endpoint);
  }

  private void repeat(Runnable work, String failure) {
    Runnable orWarn =
        () -> {
          try {
            work.run();
          } catch (Attachment.Missing e) {
            LOG.debug(failure, e); // The attachment has said so, once.
          } catch (RuntimeException e) {
            LOG.warn("{}: {}", failure, e.toString());
          }
        };
    long period = TimeUnit.MILLISECONDS.convert(settings.lease()) / RENEWALS_PER_LEASE;
    orWarn.run();
    renewals.scheduleWithFixedDelay(orWarn, period, period, TimeUnit.MILLISECONDS);
  }

  // A group that is leased or removed while the answer travels is newer than the answer.
  private void learnGroups() {
    Set<String> before = Set.copyOf(leased);
    List<String> cached = report();
    before.stream().filter(group -> !cached.contains(group)).forEach(leased::remove);
    cached.stream().filter(group -> !before.contains(group)).forEach(leased::add);
  }

  private void renew() {
    if (store.isPresent()) {
      synchronized (leased) {
        leased.forEach(this::lease);
      }
    }
  }

  private void lease(String group) {
    store.call(
        client -> {
          client.leaseGroup(group, settings.lease());
          return null;
        });
  }

  // An executor that is only being replaced leaves the blocks for its successor.
  private boolean applicationIsOver() {
    try {
      return isLocal()
          || Rpc.connect(driverEndpoint, DriverCalls.class, Duration.ofSeconds(3)).isStopping();
    } catch (Rpc.Failure e) {
      return !(e.getCause() instanceof TimeoutException); // A slow driver may yet be alive.
    }
  }

  private boolean isLocal() {
    return blockManager.blockManagerId().isDriver();
  }

  /**
   * Begins a block in the cache's group, which is leased first, so that it cannot be left behind.
   */
  StreamWriter create(Cache cache, String name, PutOptions options) {
    leased.add(cache.group());
    lease(cache.group());
    // In local mode no other process could use it.
    PutOptions grouped = (isLocal() ? options.owned() : options).group(cache.group());
    return store.call(
        client -> {
          client.expectBlocks(cache.group(), cache.partitions());
          return client.createStream(name, grouped);
        });
  }

  /**
   * Gives Spark a ticket for a partition that is in the store, which it replicates. Spare tickets
   * are avoided, because Spark would make up for the loss of each with one more copy.
   */
  void advertise(Cache cache, int partition, StoredPartition stored) {
    if (hasTicket(cache, partition)) {
      return;
    }
    int tickets =
        driver.countAndHold(cache.rdd(), partition, store.id(), stored.rows(), stored.plainBytes());
    if (tickets >= cache.copies()) {
      return;
    }
    int sent =
        cache.copies() == 1 ? 0 : (int) (Math.min(stored.block().size(), Ticket.MOST_SENT) >> 10);
    sending.acquireUninterruptibly(sent);
    try {
      putTicket(cache, partition, cache.copies());
    } catch (Exception e) { // As when the executor is being decommissioned.
      LOG.debug("{} has no ticket", cache.block(partition), e);
    } finally {
      sending.release(sent);
    }
  }

  /** Returns whether the partition will have a ticket in this store once this executor has left. */
  boolean handOver(RDDBlockId ticket) {
    return driver.handOver(ticket.rddId(), ticket.splitIndex(), context.executorID());
  }

  private boolean hasTicket(Cache cache, int partition) {
    return blockManager.getStatus(cache.ticket(partition)).isDefined();
  }

  private void putTicket(Cache cache, int partition, int copies) {
    StorageLevel level = StorageLevel.apply(false, true, false, true, copies);
    blockManager.putSingle(
        cache.ticket(partition),
        new Ticket(cache, partition),
        level,
        true,
        ClassTag.apply(Ticket.class));
  }

  @Override
  public boolean offer(String encoded, int partition) {
    Cache cache = Cache.decode(encoded);
    boolean held = contains(cache.block(partition));
    if (!held) {
      withdraw(encoded, partition);
    } else if (!hasTicket(cache, partition)) {
      putTicket(cache, partition, 1);
    }
    return held;
  }

  @Override
  public void withdraw(String encoded, int partition) {
    Cache cache = Cache.decode(encoded);
    if (hasTicket(cache, partition)) {
      blockManager.removeBlock(cache.ticket(partition), true);
    }
  }

  @Override
  public void replicate(String encoded, int partition) {
    replications.submit(() -> replicate(Cache.decode(encoded), partition));
  }

  private void replicate(Cache cache, int partition) {
    RDDBlockId ticket = cache.ticket(partition);
    List<BlockManagerId> others =
        Scala.stream(blockManager.master().getLocations(ticket))
            .filter(holder -> !holder.equals(blockManager.blockManagerId()))
            .toList();
    if (others.size() + 1 < cache.copies()) {
      blockManager.replicateBlock(
          ticket, Scala.list(others).toSet(), cache.copies(), Option.empty());
    }
  }

  private boolean contains(String block) {
    try {
      return store.call(client -> client.contains(block));
    } catch (SpillwayException | Attachment.Missing e) {
      LOG.debug("{} is out of reach", block, e);
      return false;
    }
  }

  @Override
  public void removeGroup(String group) {
    synchronized (leased) { // Or a renewal could bring the group back.
      leased.remove(group);
    }
    if (store.isPresent()) {
      store.call(client -> client.removeGroup(group));
    }
  }
}
