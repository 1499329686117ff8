package spillway.spark.columns;

import java.io.Serializable;
import java.util.Arrays;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.types.DataType;

/**
 * A test of one column that needs no decoded values. It passes at least the rows that its predicate
 * does, as Spark tests them all again.
 */
interface Condition extends Serializable {
  int column();

  /**
   * Leaves 1 for each selected row that passes and 0 for the others, or returns false to pass all.
   * The chunk has values.
   */
  boolean test(ColumnChunk chunk, Selection rows, long[] passes);

  /** Is null, or is not. */
  record Nullness(int column, boolean isNull) implements Condition {
    @Override
    public boolean test(ColumnChunk chunk, Selection rows, long[] passes) {
      if (chunk.nulls == 0) {
        return false; // Spark has skipped the batch if none passes.
      }
      chunk.readNulls(rows, passes);
      for (int i = 0, count = rows.count(); i < count && !isNull; i++) {
        passes[i] ^= 1;
      }
      return true;
    }
  }

  /** Its key is one of these two, or between them. */
  record Range(int column, long least, long greatest) implements Condition {
    Range within(Range other) {
      return new Range(column, Math.max(least, other.least), Math.min(greatest, other.greatest));
    }

    @Override
    public boolean test(ColumnChunk chunk, Selection rows, long[] passes) {
      if (least <= chunk.least && chunk.greatest <= greatest) {
        return false;
      }
      chunk.readValues(rows, passes);
      // Unsigned, what is below the range is far above it.
      long span = greatest - least;
      for (int i = 0, count = rows.count(); i < count; i++) {
        long above = passes[i] - least;
        long borrow = ~span & above | ~(span ^ above) & span - above;
        passes[i] = ~borrow >>> (Long.SIZE - 1);
      }
      return true;
    }
  }

  /** Its key is one of these, which are sorted. */
  record OneOf(int column, long[] keys) implements Condition {
    @Override
    public boolean test(ColumnChunk chunk, Selection rows, long[] passes) {
      chunk.readValues(rows, passes);
      for (int i = 0, count = rows.count(); i < count; i++) {
        passes[i] = ~Arrays.binarySearch(keys, passes[i]) >>> (Integer.SIZE - 1);
      }
      return true;
    }
  }

  /**
   * Evaluated once for each entry of a dictionary.
   *
   * @param predicate of a row that has only this column
   */
  record OfEntries(int column, DataType type, Expression predicate) implements Condition {
    private static final int ROWS_PER_ENTRY_THAT_PAY = 4;

    @Override
    public boolean test(ColumnChunk chunk, Selection rows, long[] passes) {
      int size = chunk.entryCount();
      if (size > rows.count() / ROWS_PER_ENTRY_THAT_PAY || (chunk.nulls != 0 && holdsFor(null))) {
        return false;
      }
      Entries entries = chunk.readEntries(passes);
      byte[] verdicts = new byte[size];
      for (int entry = 0; entry < size; entry++) {
        verdicts[entry] = (byte) (holdsFor(entries.value(entry, type)) ? 1 : 0);
      }
      chunk.readValues(rows, passes);
      for (int i = 0, count = rows.count(); i < count; i++) {
        passes[i] = verdicts[(int) passes[i]];
      }
      return true;
    }

    private boolean holdsFor(Object value) {
      return Boolean.TRUE.equals(predicate.eval(new GenericInternalRow(new Object[] {value})));
    }
  }
}
