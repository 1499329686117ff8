package spillway.spark.columns;

import java.util.Arrays;
import java.util.BitSet;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.unsafe.Platform;

/** Gathers one column of a batch, and writes it as a {@link ColumnChunk}. */
final class ColumnBuilder {
  // What Spark's own cache counts for a null, or for a length. Its planner goes by these sizes.
  private static final int PLAIN_OVERHEAD = 4;

  private final int ordinal;
  private final Form form;
  private final DictionaryBuilder dictionary; // Only for bytes.
  private final BitSet nulls = new BitSet();
  private long[] values = {};
  private long plainBytes;

  ColumnBuilder(int ordinal, DataType type) {
    this.ordinal = ordinal;
    form = Form.of(type);
    dictionary = form == Form.BYTES ? new DictionaryBuilder(type) : null;
  }

  void reserve(int rows) {
    values = Arrays.copyOf(values, rows);
  }

  void set(int index, UnsafeRow row) {
    if (row.isNullAt(ordinal)) {
      nulls.set(index);
      return;
    }
    long word = row.getLong(ordinal);
    if (dictionary == null) {
      values[index] = word;
      return;
    }
    int length = (int) word;
    plainBytes += length;
    values[index] =
        dictionary.add(row.getBaseObject(), row.getBaseOffset() + (word >>> Integer.SIZE), length);
  }

  /** Begins anew, and returns the size that the values would have in Spark's statistics. */
  long finish(int rows, Output out) {
    int nullCount = nulls.cardinality();
    if (nullCount < rows) {
      write(rows, nullCount, out);
    }
    int width = dictionary == null ? form.width : PLAIN_OVERHEAD;
    final long size =
        plainBytes + (long) PLAIN_OVERHEAD * nullCount + (long) width * (rows - nullCount);
    plainBytes = 0;
    nulls.clear();
    return size;
  }

  private void write(int rows, int nullCount, Output out) {
    out.putInt(nullCount);
    final long[] flags = nullCount == 0 ? null : fillNulls(rows);
    if (dictionary == null) {
      makeKeysAndWriteBounds(rows, out);
    } else {
      dictionary.writeBounds(out);
    }
    if (flags != null) {
      out.putSection(flags, rows);
    }
    out.putSection(values, rows);
    if (dictionary != null) {
      Entries entries = dictionary.entries();
      out.putInt(dictionary.size());
      out.putSection(entries.offsets(), dictionary.size() + 1);
      out.put(
          entries.base(), Platform.BYTE_ARRAY_OFFSET, (int) entries.offsets()[dictionary.size()]);
      dictionary.clear();
    }
  }

  // With a neighbour's value, a null breaks no run and widens no range.
  private long[] fillNulls(int rows) {
    long[] flags = new long[rows];
    for (int row = nulls.nextSetBit(0); row >= 0; row = nulls.nextSetBit(row + 1)) {
      flags[row] = 1;
      values[row] = values[row == 0 ? nulls.nextClearBit(0) : row - 1];
    }
    return flags;
  }

  private void makeKeysAndWriteBounds(int rows, Output out) {
    long least = Long.MAX_VALUE;
    long greatest = Long.MIN_VALUE;
    for (int row = 0; row < rows; row++) {
      long key = form.keyOf(values[row]);
      values[row] = key;
      least = Math.min(least, key);
      greatest = Math.max(greatest, key);
    }
    out.putLong(least);
    out.putLong(greatest);
  }
}
