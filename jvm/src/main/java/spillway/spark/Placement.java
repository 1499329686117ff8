package spillway.spark;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.apache.arrow.vector.ipc.ArrowStreamWriter;
import org.apache.arrow.vector.ipc.WriteChannel;
import org.apache.arrow.vector.ipc.message.IpcOption;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.columnar.CachedBatch;
import org.apache.spark.storage.BlockResult;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.Option;
import scala.collection.Iterator;
import scala.reflect.ClassTag;
import spillway.PutOptions;
import spillway.SpillwayException;
import spillway.SpillwayException.Code;
import spillway.StreamWriter;

/** One task's way to a cached partition: this host's store, then another's, then its lineage. */
final class Placement {
  private static final Logger LOG = LoggerFactory.getLogger(Placement.class);
  private static final Duration PAUSE = Duration.ofMillis(100);
  private static final int REMOTE_ATTEMPTS = 3;

  private final Host host;
  private final Cache cache;
  private final int partition;
  private final String name;
  private final TaskContext task;
  private final Supplier<Encoder> lineage;
  private final UnaryOperator<Iterator<CachedBatch>> counter;
  private int failedFetches;

  /** The counter is Spark's. It takes a partition for cached once it has seen all of it. */
  Placement(
      Cache cache,
      int partition,
      TaskContext task,
      Supplier<Encoder> lineage,
      UnaryOperator<Iterator<CachedBatch>> counter) {
    this.host = Host.get();
    this.cache = cache;
    this.partition = partition;
    this.name = cache.block(partition);
    this.task = task;
    this.lineage = lineage;
    this.counter = counter;
  }

  Iterator<CachedBatch> batches() {
    while (true) {
      Optional<Iterator<CachedBatch>> batches = readHere().or(this::fetchOrCompute);
      if (batches.isPresent()) {
        return batches.get();
      }
      LockSupport.parkNanos(PAUSE.toNanos());
      task.killTaskIfInterrupted();
    }
  }

  /** Returns nothing if it is better to wait. */
  private Optional<Iterator<CachedBatch>> fetchOrCompute() {
    if (failedFetches == REMOTE_ATTEMPTS) {
      // Or the scheduler would go on skipping the stages that the lineage needs.
      host.blockManager.master().removeBlock(cache.ticket(partition));
      return compute();
    }
    return switch (host.driver.find(cache.rdd(), partition)) {
      case DriverCalls.OFFERED -> readHere().or(this::fetch);
      case DriverCalls.HOLDER_IS_AWAY -> Optional.empty();
      default -> compute();
    };
  }

  private Optional<Iterator<CachedBatch>> readHere() {
    Optional<Iterator<CachedBatch>> batches = open(name).map(this::scan);
    batches.ifPresent(found -> host.advertise(cache, partition));
    return batches;
  }

  private Iterator<CachedBatch> scan(StoredPartition stored) {
    Iterator<CachedBatch> batches = stored.scanThen(Placement::nothing, task);
    counter.apply(stored.batches()).size();
    return batches;
  }

  private static Iterator<CachedBatch> nothing() {
    return Iterator.empty();
  }

  /** A damaged block is removed, and so is a miss. */
  private Optional<StoredPartition> open(String storedAs) {
    Optional<OpenBlock> block = Optional.empty();
    Optional<StoredPartition> stored = Optional.empty();
    try {
      block = host.withStore(store -> OpenBlock.open(store, storedAs, host.encryption));
      stored =
          block.flatMap(
              open ->
                  Footer.decode(name, open.size(), open)
                      .map(stripes -> new StoredPartition(open, stripes, task)));
      if (block.isPresent() && stored.isEmpty()) {
        discard(storedAs, "it is not what the cache wrote");
      }
    } catch (SpillwayException e) {
      if (OpenBlock.isDamage(e)) {
        discard(storedAs, e.getMessage());
      } else if (e.code() != Code.NO_STORE) {
        throw e;
      }
    } finally {
      if (stored.isEmpty()) {
        block.ifPresent(OpenBlock::close);
      }
    }
    return stored;
  }

  private void discard(String storedAs, String cause) {
    LOG.warn("Discarding {}: {}", storedAs, cause);
    remove(storedAs);
  }

  private void remove(String storedAs) {
    host.withStore(store -> store.remove(storedAs));
  }

  private Optional<Iterator<CachedBatch>> fetch() {
    failedFetches++;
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
      // Only this host's store throws that, so the other's copy is good and keeps its ticket.
      boolean ourFault = ExceptionUtils.indexOfType(e, SpillwayException.class) >= 0;
      return ourFault ? Optional.of(uncached()) : Optional.empty();
    }
    try {
      return open(copy).map(this::scan);
    } finally {
      remove(copy);
    }
  }

  private Optional<Iterator<CachedBatch>> compute() {
    StreamWriter block;
    try {
      block = host.create(cache, name, PutOptions.DEFAULT.level(cache.level()));
    } catch (SpillwayException e) {
      // A speculative attempt must not wait for the one that it is meant to overtake.
      if (e.code() == Code.ALREADY_EXISTS && task.attemptNumber() == 0) {
        return Optional.empty();
      }
      LOG.warn("{} is not cached: {}", name, e.getMessage());
      return Optional.of(uncached());
    }
    try (block) {
      return Optional.of(write(block, lineage.get()));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private Iterator<CachedBatch> uncached() {
    return counter.apply(lineage.get().remainingBatches());
  }

  private Iterator<CachedBatch> write(StreamWriter block, Encoder encoder) throws IOException {
    List<Stripe> written = new ArrayList<>();
    try {
      WriteChannel out =
          host.encryption.isPresent()
              ? host.encryption.get().begin(block)
              : new WriteChannel(block);
      encoder.writeSchema(out);
      while (encoder.hasStripe()) {
        written.add(encoder.writeStripe(out));
      }
      ArrowStreamWriter.writeEndOfStream(out, IpcOption.DEFAULT);
      out.write(Footer.encode(name, written, out.getCurrentPosition()));
    } catch (SpillwayException e) {
      if (e.code() != Code.NO_MEMORY) {
        throw e;
      }
      LOG.warn("{} is not cached: {}", name, e.getMessage());
      return counter.apply(salvage(block, written, encoder));
    }
    block.seal();
    return readHere().orElseGet(this::uncached);
  }

  /** Gives up the name at once, as this task may want the partition again before it has read it. */
  private Iterator<CachedBatch> salvage(StreamWriter block, List<Stripe> written, Encoder encoder) {
    if (written.isEmpty()) {
      return encoder.remainingBatches();
    }
    StoredPartition start =
        new StoredPartition(OpenBlock.of(block.sealToView(), host.encryption), written, task);
    Iterator<CachedBatch> batches = start.scanThen(encoder::remainingBatches, task);
    remove(name);
    return batches;
  }
}
