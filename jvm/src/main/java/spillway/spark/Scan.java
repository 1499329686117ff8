package spillway.spark;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.columnar.CachedBatch;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import scala.collection.Iterator;
import scala.jdk.javaapi.CollectionConverters;

/** Reads some columns of a partition's batches. Each batch is good until the next is asked for. */
final class Scan {
  private final List<ColumnLayout> layouts = new ArrayList<>();
  private final DataType[] types;
  private final BitSet buffers = new BitSet();
  private Stripe loaded;
  private long base;

  Scan(Table table, int[] columns) {
    List<ColumnLayout> all = ColumnLayout.of(table.arrowSchema());
    for (int column : columns) {
      layouts.add(all.get(column));
      buffers.set(all.get(column).firstBuffer(), all.get(column).endBuffer());
    }
    DataType[] allTypes = table.types();
    types = Arrays.stream(columns).mapToObj(column -> allTypes[column]).toArray(DataType[]::new);
  }

  Iterator<ColumnarBatch> columnar(Iterator<CachedBatch> batches) {
    return batches.map(batch -> read((Batch) batch));
  }

  Iterator<InternalRow> rows(Iterator<CachedBatch> batches) {
    UnsafeProjection copy = UnsafeProjection.create(types);
    return columnar(batches)
        .flatMap(
            batch ->
                CollectionConverters.asScala(batch.rowIterator())
                    .<InternalRow>map(row -> copy.apply(row)));
  }

  private ColumnarBatch read(Batch batch) {
    batch.readers().admit();
    if (batch.stripe() != loaded) {
      base = batch.source().load(batch.stripe(), buffers);
      loaded = batch.stripe();
    }
    ColumnVector[] columns = new ColumnVector[layouts.size()];
    for (int i = 0; i < columns.length; i++) {
      columns[i] =
          new ArrowColumn(layouts.get(i), batch, base, batch.slice().firstRow(), batch.numRows());
    }
    return new ColumnarBatch(columns, batch.numRows());
  }
}
