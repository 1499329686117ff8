package spillway.spark;

import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.apache.spark.InterruptibleIterator;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.columnar.CachedBatch;
import scala.collection.Iterator;
import spillway.SpillwayException;
import spillway.spark.columns.Batch;
import spillway.spark.columns.Chain;
import spillway.spark.columns.ColumnChunk;
import spillway.spark.columns.Readers;
import spillway.spark.columns.Scala;

/**
 * An open block, and the stripes in it.
 *
 * @param onFailure says what to throw if a read fails in the middle of the scan
 */
record StoredPartition(
    OpenBlock block,
    List<Stripe> stripes,
    Function<SpillwayException, RuntimeException> onFailure) {
  long rows() {
    return stripes.stream().flatMapToInt(s -> Arrays.stream(s.rows())).asLongStream().sum();
  }

  long plainBytes() {
    return stripes.stream().flatMapToLong(stripe -> Arrays.stream(stripe.plainBytes())).sum();
  }

  /** Unpins the block as soon as it is read, as one task may go through many. */
  Iterator<CachedBatch> scanThen(Supplier<Iterator<CachedBatch>> rest, TaskContext task) {
    Readers readers = new Readers(task, block::close);
    Iterator<CachedBatch> batches =
        Scala.list(stripes).iterator().flatMap(stripe -> batchesOf(stripe, readers));
    return new InterruptibleIterator<>(
        task,
        new Chain<>(
            batches,
            () -> {
              block.close();
              return rest.get();
            }));
  }

  private Iterator<CachedBatch> batchesOf(Stripe stripe, Readers readers) {
    List<Batch> batches =
        IntStream.range(0, stripe.rows().length)
            .mapToObj(
                batch ->
                    new Batch(
                        stripe.rows()[batch],
                        stripe.plainBytes()[batch],
                        readers,
                        column -> chunkOf(stripe, column, batch)))
            .toList();
    return Scala.<CachedBatch>list(batches).iterator();
  }

  private ColumnChunk chunkOf(Stripe stripe, int column, int batch) {
    long offset = stripe.offsetOf(column, batch);
    int length = (int) (stripe.offsetOf(column, batch + 1) - offset);
    try {
      return new ColumnChunk(
          null, block.load(stripe, column) + offset, length, stripe.rows()[batch]);
    } catch (SpillwayException e) {
      throw onFailure.apply(e);
    }
  }
}
