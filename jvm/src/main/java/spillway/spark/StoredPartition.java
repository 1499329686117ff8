package spillway.spark;

import java.util.List;
import java.util.function.Supplier;
import org.apache.spark.InterruptibleIterator;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.columnar.CachedBatch;
import scala.collection.Iterator;
import scala.jdk.javaapi.CollectionConverters;

/** An open block, and the stripes in it. */
record StoredPartition(OpenBlock block, List<Stripe> stripes, Readers readers) {
  StoredPartition(OpenBlock block, List<Stripe> stripes, TaskContext task) {
    this(block, stripes, new Readers(task, block::close));
  }

  Iterator<CachedBatch> batches() {
    return CollectionConverters.asScala(stripes.iterator())
        .flatMap(stripe -> stripe.batches(block, readers));
  }

  /** Unpins the block as soon as it is read, as one task may go through many. */
  Iterator<CachedBatch> scanThen(Supplier<Iterator<CachedBatch>> rest, TaskContext task) {
    return new InterruptibleIterator<>(
        task,
        batches()
            .concat(
                () -> {
                  block.close();
                  return rest.get();
                }));
  }
}
