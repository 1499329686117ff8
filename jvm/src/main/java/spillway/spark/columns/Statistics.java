package spillway.spark.columns;

import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.codegen.UnsafeRowWriter;
import org.apache.spark.sql.types.DataType;

/** Describes one batch after another, in the form by which Spark skips them. */
final class Statistics {
  // For each column: its bounds, and its counts of nulls, rows and bytes.
  private static final int FIELDS = 5;

  private final DataType[] types;
  private final int[] columns;
  private final Object[] fields;
  private long[] offsets = {};

  /** It reads only these columns. */
  Statistics(DataType[] types, int[] columns) {
    this.types = types;
    this.columns = columns;
    fields = new Object[FIELDS * types.length];
  }

  Batch describe(Batch batch) {
    batch.readers.admit();
    for (int column : columns) {
      ColumnChunk chunk = batch.chunk(column);
      int first = FIELDS * column;
      setBounds(first, chunk, types[column]);
      fields[first + 2] = chunk.nulls;
      fields[first + 3] = batch.numRows();
    }
    batch.statistics = new GenericInternalRow(fields);
    return batch;
  }

  private void setBounds(int first, ColumnChunk chunk, DataType type) {
    Form form = Form.of(type);
    if (!chunk.hasValues() || !DictionaryBuilder.hasBounds(type)) {
      fields[first] = null;
      fields[first + 1] = null;
    } else if (form == Form.BYTES) {
      offsets = CachedColumn.withRoom(offsets, chunk.entryCount() + 1);
      Entries entries = chunk.readEntries(offsets);
      fields[first] = entries.value((int) chunk.least, type);
      fields[first + 1] = entries.value((int) chunk.greatest, type);
    } else {
      UnsafeRowWriter writer = new UnsafeRowWriter(2);
      writer.resetRowWriter();
      writer.write(0, form.wordOf(chunk.least));
      writer.write(1, form.wordOf(chunk.greatest));
      fields[first] = writer.getRow().get(0, type);
      fields[first + 1] = writer.getRow().get(1, type);
    }
  }
}
