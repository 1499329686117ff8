package spillway.spark.columns;

import java.util.Arrays;
import java.util.NoSuchElementException;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.codegen.UnsafeRowWriter;
import org.apache.spark.sql.columnar.CachedBatch;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import scala.collection.AbstractIterator;
import scala.collection.Iterator;

/** Reads some columns of a partition's batches. Each batch is good until the next is asked for. */
public final class Scan {
  private final int[] columns;
  private final CachedColumn[] vectors;

  /** Reads the columns at these places, which have these types. */
  public Scan(DataType[] types, int[] columns) {
    this.columns = columns;
    vectors = Arrays.stream(types).map(CachedColumn::new).toArray(CachedColumn[]::new);
  }

  private int load(Batch batch) {
    batch.readers.admit();
    for (int i = 0; i < vectors.length; i++) {
      vectors[i].load(batch, columns[i]);
    }
    return batch.numRows();
  }

  /** Only for types that {@link CachedColumn#serves}. */
  public Iterator<ColumnarBatch> columnar(Iterator<CachedBatch> batches) {
    return batches.map(batch -> new ColumnarBatch(vectors, load((Batch) batch)));
  }

  /** Each row is good until the next is asked for. */
  public Iterator<InternalRow> rows(Iterator<CachedBatch> batches) {
    UnsafeRowWriter writer = new UnsafeRowWriter(vectors.length);
    return new AbstractIterator<>() {
      private int row;
      private int end;

      @Override
      public boolean hasNext() {
        while (row == end && batches.hasNext()) {
          end = load((Batch) batches.next());
          row = 0;
        }
        return row < end;
      }

      @Override
      public InternalRow next() {
        if (!hasNext()) {
          throw new NoSuchElementException();
        }
        writer.reset();
        writer.zeroOutNullBytes();
        for (int i = 0; i < vectors.length; i++) {
          vectors[i].write(row, writer, i);
        }
        row++;
        return writer.getRow();
      }
    };
  }
}
