package spillway.spark;

import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.columnar.SimpleMetricsCachedBatch;

/** Where some cached rows are. Nothing is read until a scan asks for their columns. */
record Batch(Source source, Readers readers, Stripe stripe, Stripe.Slice slice)
    implements SimpleMetricsCachedBatch {
  @Override
  public int numRows() {
    return slice.rows();
  }

  @Override
  public InternalRow stats() {
    return slice.statistics();
  }
}
