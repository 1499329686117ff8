package spillway.spark;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.columnar.CachedBatch;
import org.apache.spark.storage.BlockResult;
import org.apache.spark.util.TaskCompletionListener;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.Option;
import scala.collection.Iterator;
import scala.reflect.ClassTag;
import spillway.Level;
import spillway.PutOptions;
import spillway.SpillwayException;
import spillway.SpillwayException.Code;
import spillway.StreamWriter;
import spillway.spark.columns.Chain;
import spillway.spark.columns.EncodedBatch;
import spillway.spark.columns.Encoder;
import spillway.spark.columns.Scala;

/**
 * One task's way to a cached partition: this host's store, then another's, then its lineage. No
 * failure of a store fails the task.
 */
final class Placement {
  private static final Logger LOG = LoggerFactory.getLogger(Placement.class);
  private static final Duration PAUSE = Duration.ofMillis(100);
  private static final Duration TIMEOUT_WITH_A_KILL = Duration.ofMinutes(1);
  private static final int REMOTE_ATTEMPTS = 3;

  private final Host host = Host.get();
  private final Cache cache;
  private final int partition;
  private final String name;
  private final TaskContext task;
  private final Supplier<Encoder> lineage;
  private final long beganAt = System.nanoTime();
  private int failedFetches;
  private boolean isUnreadable; // Then to wait for the block is of no use.

  Placement(Cache cache, int partition, TaskContext task, Supplier<Encoder> lineage) {
    this.cache = cache;
    this.partition = partition;
    this.name = cache.block(partition);
    this.task = task;
    this.lineage = lineage;
  }

  Iterator<CachedBatch> batches() {
    boolean isRetry = task.attemptNumber() > 0 || task.stageAttemptNumber() > 0;
    if (isRetry && host.driver.wasRestarted(task.stageId(), task.partitionId())) {
      return uncached();
    }
    while (host.store.isPresent() && !host.reading.isOn()) {
      Optional<Iterator<CachedBatch>> batches = readHere().or(this::fetchOrCompute);
      if (batches.isPresent()) {
        return batches.get();
      }
      pause();
    }
    return uncached();
  }

  private void pause() {
    LockSupport.parkNanos(PAUSE.toNanos());
    task.killTaskIfInterrupted();
  }

  /** Returns nothing if it is better to wait, or to look again. */
  private Optional<Iterator<CachedBatch>> fetchOrCompute() {
    if (host.reading.isOn()) {
      return Optional.empty();
    }
    if (failedFetches == REMOTE_ATTEMPTS) {
      return compute();
    }
    return switch (find()) {
      case DriverCalls.OFFERED -> readHere().or(this::fetch);
      case DriverCalls.HOLDER_IS_AWAY -> hasWaitedOneLease() ? compute() : Optional.empty();
      default -> compute();
    };
  }

  private int find() {
    try {
      return host.driver.find(cache.rdd(), partition);
    } catch (Rpc.Failure e) { // As when many executors that it asks are silent.
      task.killTaskIfInterrupted();
      LOG.warn("{} was not looked for on other hosts: {}", name, e.getCause().toString());
      return DriverCalls.NOWHERE;
    }
  }

  private boolean hasWaitedOneLease() {
    return Duration.ofNanos(System.nanoTime() - beganAt).compareTo(host.settings.lease()) > 0;
  }

  private Optional<Iterator<CachedBatch>> readHere() {
    return open(name)
        .map(
            stored -> {
              Iterator<CachedBatch> batches = scan(stored);
              host.advertise(cache, partition, stored);
              return batches;
            });
  }

  private Iterator<CachedBatch> scan(StoredPartition stored) {
    return stored.scanThen(Placement::nothing, task);
  }

  private static Iterator<CachedBatch> nothing() {
    return Scala.<CachedBatch>list(List.of()).iterator();
  }

  /** A block that cannot be read is a miss. */
  private Optional<StoredPartition> open(String storedAs) {
    Optional<OpenBlock> block = Optional.empty();
    Optional<StoredPartition> stored = Optional.empty();
    try {
      block = host.store.call(store -> OpenBlock.open(store, storedAs, host.encryption));
      stored =
          block.flatMap(
              open ->
                  Footer.decode(name, open.size(), open)
                      .map(stripes -> stored(storedAs, open, stripes)));
      if (block.isPresent() && stored.isEmpty()) {
        LOG.warn("Discarding {}: it is not what the cache wrote", storedAs);
        isUnreadable = true;
        remove(storedAs);
      }
    } catch (SpillwayException | Attachment.Missing e) {
      failedToRead(storedAs, e);
    } finally {
      if (stored.isEmpty()) {
        block.ifPresent(OpenBlock::close);
      }
    }
    return stored;
  }

  private StoredPartition stored(String storedAs, OpenBlock block, List<Stripe> stripes) {
    return new StoredPartition(
        block,
        stripes,
        failure -> {
          failedToRead(storedAs, failure);
          return restart(failure);
        });
  }

  private void failedToRead(String storedAs, RuntimeException failure) {
    note(failure, "read", host.reading);
    if (failure instanceof SpillwayException e && OpenBlock.isDamage(e)) {
      remove(storedAs);
    }
    isUnreadable = true;
  }

  private void note(RuntimeException failure, String verb, Backoff backoff) {
    task.killTaskIfInterrupted();
    backoff.note(failure);
    if (!(failure instanceof Attachment.Missing)) { // That has been said.
      LOG.warn("{} is not {}: {}", name, verb, failure.getMessage());
    }
  }

  private void remove(String storedAs) {
    try {
      host.store.call(store -> store.remove(storedAs));
    } catch (SpillwayException | Attachment.Missing e) {
      note(e, "removed", host.writing);
    }
  }

  /**
   * For when rows have been handed out or lost, and the rest cannot follow. A task that is killed
   * runs again, and does not count as a failure.
   */
  private RuntimeException restart(RuntimeException cause) {
    host.driver.restart(task.stageId(), task.partitionId(), task.taskAttemptId());
    for (long left = TIMEOUT_WITH_A_KILL.dividedBy(PAUSE); left > 0; left--) {
      pause();
    }
    return cause;
  }

  private Optional<Iterator<CachedBatch>> fetch() {
    failedFetches++;
    if (host.writing.isOn()) {
      return Optional.of(uncached());
    }
    String copy;
    try {
      Option<BlockResult> fetched =
          host.blockManager.getRemoteValues(cache.ticket(partition), ClassTag.apply(Ticket.class));
      if (fetched.isEmpty()) {
        return Optional.empty();
      }
      // Spark frees its buffer when the iterator ends.
      copy = ((Ticket) fetched.get().data().toList().head()).landedAs();
    } catch (Exception e) {
      task.killTaskIfInterrupted();
      LOG.warn("{} was not read from another host: {}", name, e.toString());
      // Only this host's store throws that, so to try again would not help.
      SpillwayException ours = ExceptionUtils.throwableOfType(e, SpillwayException.class);
      host.writing.note(ours);
      return ours != null ? Optional.of(uncached()) : Optional.empty();
    }
    try {
      return open(copy).map(this::scan);
    } finally {
      remove(copy);
    }
  }

  private Optional<Iterator<CachedBatch>> compute() {
    if (host.writing.isOn()) {
      return Optional.of(uncached());
    }
    StreamWriter block;
    try {
      block = host.create(cache, name, PutOptions.DEFAULT.level(cache.level()));
    } catch (SpillwayException | Attachment.Missing e) {
      boolean isTaken = e instanceof SpillwayException ours && ours.code() == Code.ALREADY_EXISTS;
      // A speculative attempt must not wait for the one that it is meant to overtake.
      if (isTaken && task.attemptNumber() == 0 && !isUnreadable) {
        return Optional.empty();
      }
      note(e, "cached", host.writing);
      return Optional.of(uncached());
    }
    try (block) {
      return Optional.of(write(block, encoder()));
    }
  }

  private Encoder encoder() {
    task.addTaskCompletionListener((TaskCompletionListener) ended -> forgetIfShuffleIsLost());
    return lineage.get();
  }

  // While there is a ticket, the scheduler skips the stages that would make the shuffle again.
  private void forgetIfShuffleIsLost() {
    if (task.fetchFailed().isDefined()) {
      host.driver.forget(cache.rdd(), partition);
    }
  }

  private Iterator<CachedBatch> uncached() {
    return rest(List.of(), encoder());
  }

  /** Only one that is read to its end is counted. */
  private Iterator<CachedBatch> rest(List<EncodedBatch> first, Encoder encoder) {
    return new Chain<>(
        encoder.forScan(first),
        () -> {
          host.driver.count(cache.rdd(), partition, encoder.rows(), encoder.plainBytes());
          return nothing();
        });
  }

  private Iterator<CachedBatch> write(StreamWriter block, Encoder encoder) {
    BlockWriter writer = new BlockWriter(block, host.encryption);
    boolean isWhole = false;
    while (!isWhole) {
      // Outside the try, as the lineage may use a store itself.
      EncodedBatch batch = encoder.hasNext() ? encoder.next() : null;
      isWhole = batch == null;
      try {
        if (isWhole) {
          writer.seal(name);
        } else {
          writer.add(batch);
        }
      } catch (SpillwayException e) {
        note(e, "cached", host.writing);
        return salvage(block, writer, encoder, e);
      }
    }
    return readHere()
        .orElseGet(
            () -> afterLoss(writer, encoder, new IllegalStateException(name + " has been lost")));
  }

  private Iterator<CachedBatch> afterLoss(
      BlockWriter writer, Encoder encoder, RuntimeException cause) {
    if (!writer.written.isEmpty()) {
      throw restart(cause);
    }
    return rest(writer.unwritten, encoder);
  }

  /** Reads back what was written, if that is still in memory. */
  private Iterator<CachedBatch> salvage(
      StreamWriter block, BlockWriter writer, Encoder encoder, SpillwayException cause) {
    if (writer.written.isEmpty() || cache.level() != Level.MEMORY_ONLY_SER || !block.isOpen()) {
      return afterLoss(writer, encoder, cause);
    }
    OpenBlock start;
    try {
      start = OpenBlock.of(block.sealToView(), host.encryption);
    } catch (SpillwayException e) {
      return afterLoss(writer, encoder, e);
    }
    Iterator<CachedBatch> batches =
        stored(name, start, writer.written).scanThen(() -> rest(writer.unwritten, encoder), task);
    remove(name); // At once, as this task may want the partition again before it has read it.
    return batches;
  }
}
