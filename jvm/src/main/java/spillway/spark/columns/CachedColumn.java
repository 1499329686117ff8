package spillway.spark.columns;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.Arrays;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.catalyst.expressions.codegen.UnsafeRowWriter;
import org.apache.spark.sql.types.BinaryType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.UserDefinedType;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarArray;
import org.apache.spark.sql.vectorized.ColumnarMap;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * One column of a batch's selected rows. Its integers are unpacked, and its bytes stay where they
 * lie. It is public only for Spark's generated code.
 */
public final class CachedColumn extends ColumnVector {
  private static final int RESERVED_BYTES = 16;

  private final Form form;
  private final boolean hasReservedBytes;
  private long[] values = {};
  private long[] nulls = {};
  private long[] offsets = {};
  private boolean hasNull;
  private int rows;
  private Entries entries;
  private Readers readers;
  private Thread admitted;

  CachedColumn(DataType type) {
    super(type);
    form = Form.of(type);
    hasReservedBytes = form == Form.BYTES && UnsafeRow.isMutable(type);
  }

  /** Whether Spark can get such values from it. All others can be read only as rows. */
  public static boolean serves(DataType type) {
    return type instanceof StringType
        || type instanceof BinaryType
        || type instanceof DecimalType
        || (!(type instanceof UserDefinedType) && UnsafeRow.isFixedLength(type));
  }

  static long[] withRoom(long[] array, int length) {
    return array.length < length ? new long[length] : array;
  }

  void load(Batch batch, int column) {
    readers = batch.readers;
    admitted = Thread.currentThread();
    Selection selection = batch.selection;
    rows = selection.count();
    ColumnChunk chunk = batch.chunk(column);
    hasNull = chunk.nulls != 0;
    if (hasNull) {
      nulls = withRoom(nulls, selection.total());
      chunk.readNulls(selection, nulls);
    }
    values = withRoom(values, selection.total());
    if (chunk.hasValues()) {
      chunk.readValues(selection, values);
      if (form == Form.BYTES) {
        offsets = withRoom(offsets, chunk.entryCount() + 1);
        entries = chunk.readEntries(offsets);
      }
    }
  }

  void write(int row, UnsafeRowWriter writer, int ordinal) {
    if (hasReservedBytes) {
      writeInReserve(row, writer, ordinal);
    } else if (isNullAt(row)) {
      writer.setNullAt(ordinal);
    } else if (form == Form.BYTES) {
      writer.write(ordinal, getUTF8String(row));
    } else {
      writer.write(ordinal, form.wordOf(values[row]));
    }
  }

  // As Spark lays out large decimals and intervals, so that equal rows have equal bytes.
  private void writeInReserve(int row, UnsafeRowWriter writer, int ordinal) {
    writer.grow(RESERVED_BYTES);
    int start = writer.cursor();
    Platform.putLong(writer.getBuffer(), start, 0);
    Platform.putLong(writer.getBuffer(), start + Long.BYTES, 0);
    if (isNullAt(row)) {
      writer.setNullAt(ordinal);
      writer.write(ordinal, UTF8String.EMPTY_UTF8); // For its offset.
    } else {
      writer.write(ordinal, getUTF8String(row));
    }
    writer.increaseCursor(Math.max(0, start + RESERVED_BYTES - writer.cursor()));
  }

  @Override
  public void close() {}

  /** Answers for the whole batch, so it may say yes of rows that have none. */
  @Override
  public boolean hasNull() {
    return hasNull;
  }

  @Override
  public int numNulls() {
    return hasNull ? (int) Arrays.stream(nulls, 0, rows).sum() : 0;
  }

  @Override
  public boolean isNullAt(int row) {
    return hasNull && nulls[row] != 0;
  }

  @Override
  public boolean getBoolean(int row) {
    return values[row] != 0;
  }

  @Override
  public byte getByte(int row) {
    return (byte) values[row];
  }

  @Override
  public short getShort(int row) {
    return (short) values[row];
  }

  @Override
  public int getInt(int row) {
    return (int) values[row];
  }

  @Override
  public long getLong(int row) {
    return values[row];
  }

  @Override
  public float getFloat(int row) {
    return Float.intBitsToFloat(Form.floatBits(values[row]));
  }

  @Override
  public double getDouble(int row) {
    return Double.longBitsToDouble(Form.doubleBits(values[row]));
  }

  @Override
  public Decimal getDecimal(int row, int precision, int scale) {
    if (isNullAt(row)) {
      return null;
    }
    return form == Form.BYTES
        ? Decimal.apply(new BigDecimal(new BigInteger(getBinary(row)), scale), precision, scale)
        : Decimal.createUnsafe(values[row], precision, scale);
  }

  @Override
  public UTF8String getUTF8String(int row) {
    if (isNullAt(row)) {
      return null;
    }
    // A batch may be begun by the task's thread, and finished by another.
    if (admitted != Thread.currentThread() || readers.haveEnded()) {
      readers.admit();
      admitted = Thread.currentThread();
    }
    return entries.get((int) values[row]);
  }

  @Override
  public byte[] getBinary(int row) {
    return isNullAt(row) ? null : getUTF8String(row).getBytes();
  }

  @Override
  public ColumnarArray getArray(int row) {
    throw notServed();
  }

  @Override
  public ColumnarMap getMap(int row) {
    throw notServed();
  }

  @Override
  public ColumnVector getChild(int ordinal) {
    throw notServed();
  }

  private UnsupportedOperationException notServed() {
    return new UnsupportedOperationException("a cached " + type.sql() + " is read only as rows");
  }
}
