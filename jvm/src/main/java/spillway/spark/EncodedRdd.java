package spillway.spark;

import org.apache.spark.Partition;
import org.apache.spark.TaskContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.columnar.CachedBatch;
import org.apache.spark.sql.types.DataType;
import scala.collection.Iterator;
import spillway.spark.columns.Encoder;

/** Rows as batches, not yet cached. Where Spark would count and persist them, we step in. */
final class EncodedRdd extends Versions.RddToCount {
  private static final long serialVersionUID = 1;

  private final RDD<InternalRow> rows;
  private final DataType[] types;
  private final int rowsPerBatch;

  EncodedRdd(RDD<InternalRow> rows, DataType[] types, int rowsPerBatch) {
    super(rows);
    this.rows = rows;
    this.types = types;
    this.rowsPerBatch = rowsPerBatch;
  }

  @Override
  public Partition[] getPartitions() {
    return rows.partitions();
  }

  /** Only {@link CachedRdd} reads it, unless Spark has gone another way than any that we know. */
  @Override
  public Iterator<CachedBatch> compute(Partition partition, TaskContext task) {
    throw new IllegalStateException(
        "this Spark builds its cache in a way that Spillway's plug-in does not know");
  }

  Encoder encoder(Partition partition, TaskContext task) {
    return new Encoder(rows.iterator(partition, task), types, rowsPerBatch, task);
  }

  @Override
  RDD<CachedBatch> countedBy(Counter counter) {
    return new CachedRdd(this, counter);
  }
}
