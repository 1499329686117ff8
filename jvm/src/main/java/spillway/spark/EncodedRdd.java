package spillway.spark;

import org.apache.spark.Partition;
import org.apache.spark.TaskContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.columnar.CachedBatch;
import scala.Function2;
import scala.collection.Iterator;
import scala.reflect.ClassTag;

/**
 * Rows as batches, not yet cached. Spark maps this through a counter of rows and bytes, and
 * persists the result, so that is where {@link CachedRdd} steps in.
 */
final class EncodedRdd extends RDD<CachedBatch> {
  private static final long serialVersionUID = 1;

  private final RDD<InternalRow> rows;
  private final Table table;

  EncodedRdd(RDD<InternalRow> rows, Table table) {
    super(rows, ClassTag.apply(CachedBatch.class));
    this.rows = rows;
    this.table = table;
  }

  @Override
  public Partition[] getPartitions() {
    return rows.partitions();
  }

  @Override
  public Iterator<CachedBatch> compute(Partition partition, TaskContext task) {
    return encoder(partition, task).remainingBatches();
  }

  Encoder encoder(Partition partition, TaskContext task) {
    return new Encoder(table, rows.iterator(partition, task), task);
  }

  @Override
  @SuppressWarnings("unchecked")
  public <U> RDD<U> mapPartitionsWithIndexInternal(
      Function2<Object, Iterator<CachedBatch>, Iterator<U>> counter,
      boolean preservesPartitioning,
      boolean isOrderSensitive,
      boolean preservesSizes,
      ClassTag<U> type) {
    return (RDD<U>)
        new CachedRdd(
            this,
            (Function2<Object, Iterator<CachedBatch>, Iterator<CachedBatch>>) (Object) counter);
  }
}
