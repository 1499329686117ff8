package spillway.spark;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.util.stream.IntStream;
import org.apache.arrow.vector.types.pojo.ArrowType.ArrowTypeID;
import org.apache.spark.sql.catalyst.util.STUtils;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.GeographyType;
import org.apache.spark.sql.types.GeometryType;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarArray;
import org.apache.spark.sql.vectorized.ColumnarMap;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.types.BinaryView;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * Some rows of an Arrow column, read where they lie. Spark's ArrowColumnVector will not do: it
 * cannot begin in the middle, and some operators take over its buffers.
 *
 * <p>It is public only for Spark's generated code.
 */
public final class ArrowColumn extends ColumnVector {
  private final int firstRow;
  private final int rows;
  private final boolean allNull;
  private final long validity; // 0 if there are no nulls.
  private final long values; // Or the offsets of strings, arrays and maps.
  private final long bytes;
  private final ArrowColumn[] children;
  private final Readers readers;
  private Thread admitted = Thread.currentThread();

  ArrowColumn(ColumnLayout layout, Batch batch, long base, int firstRow, int rows) {
    super(layout.type());
    final Stripe stripe = batch.stripe();
    readers = batch.readers();
    this.firstRow = firstRow;
    this.rows = rows;
    long[] addresses = new long[3];
    for (int i = 0; i < layout.ownBuffers(); i++) {
      addresses[i] = base + stripe.offsets()[layout.firstBuffer() + i];
    }
    allNull = layout.kind() == ArrowTypeID.Null;
    validity = stripe.nullCounts()[layout.node()] == 0 ? 0 : addresses[0];
    values = addresses[1];
    bytes = addresses[2];
    // A struct's fields have its rows, where the offsets of elements count from the stripe's start.
    boolean isStruct = layout.kind() == ArrowTypeID.Struct;
    children = new ArrowColumn[layout.children().size()];
    for (int i = 0; i < children.length; i++) {
      ColumnLayout child = layout.children().get(i);
      children[i] =
          isStruct
              ? new ArrowColumn(child, batch, base, firstRow, rows)
              : new ArrowColumn(child, batch, base, 0, (int) stripe.rowCounts()[child.node()]);
    }
  }

  // A batch may be begun by the task's thread, and finished by another.
  private void admit() {
    if (admitted != Thread.currentThread() || readers.haveEnded()) {
      readers.admit();
      admitted = Thread.currentThread();
    }
  }

  private boolean bit(long bitmap, int row) {
    admit();
    int index = firstRow + row;
    return (Platform.getByte(null, bitmap + (index >> 3)) >> (index & 7) & 1) != 0;
  }

  private long at(int row, int width) {
    admit();
    return values + ((long) firstRow + row) * width;
  }

  @Override
  public void close() {}

  /** Answers for the whole stripe, so it may say yes of rows that have none. */
  @Override
  public boolean hasNull() {
    return allNull || validity != 0;
  }

  @Override
  public int numNulls() {
    return hasNull() ? (int) IntStream.range(0, rows).filter(this::isNullAt).count() : 0;
  }

  @Override
  public boolean isNullAt(int row) {
    return validity == 0 ? allNull : !bit(validity, row);
  }

  @Override
  public boolean getBoolean(int row) {
    return bit(values, row);
  }

  @Override
  public byte getByte(int row) {
    return Platform.getByte(null, at(row, Byte.BYTES));
  }

  @Override
  public short getShort(int row) {
    return Platform.getShort(null, at(row, Short.BYTES));
  }

  @Override
  public int getInt(int row) {
    return Platform.getInt(null, at(row, Integer.BYTES));
  }

  @Override
  public long getLong(int row) {
    return Platform.getLong(null, at(row, Long.BYTES));
  }

  @Override
  public float getFloat(int row) {
    return Platform.getFloat(null, at(row, Float.BYTES));
  }

  @Override
  public double getDouble(int row) {
    return Platform.getDouble(null, at(row, Double.BYTES));
  }

  @Override
  public Decimal getDecimal(int row, int precision, int scale) {
    if (isNullAt(row)) {
      return null;
    }
    long address = at(row, 2 * Long.BYTES);
    long low = Platform.getLong(null, address);
    if (precision <= Decimal.MAX_LONG_DIGITS()) {
      return Decimal.createUnsafe(low, precision, scale);
    }
    long high = Platform.getLong(null, address + Long.BYTES);
    byte[] bigEndian = ByteBuffer.allocate(2 * Long.BYTES).putLong(high).putLong(low).array();
    return Decimal.apply(new BigDecimal(new BigInteger(bigEndian), scale), precision, scale);
  }

  private int length(int row) {
    return getInt(row + 1) - getInt(row);
  }

  @Override
  public UTF8String getUTF8String(int row) {
    return isNullAt(row) ? null : UTF8String.fromAddress(null, bytes + getInt(row), length(row));
  }

  @Override
  public byte[] getBinary(int row) {
    return isNullAt(row) ? null : getUTF8String(row).getBytes();
  }

  /** Spark stores a shape in Arrow as its SRID and its well-known binary. */
  @Override
  public BinaryView getBinaryView(int row) {
    if (type instanceof GeographyType && !isNullAt(row)) {
      return STUtils.stGeogFromWKB(children[1].getBinary(row), children[0].getInt(row));
    }
    if (type instanceof GeometryType && !isNullAt(row)) {
      return STUtils.stGeomFromWKB(children[1].getBinary(row), children[0].getInt(row));
    }
    return super.getBinaryView(row);
  }

  @Override
  public ColumnarArray getArray(int row) {
    return isNullAt(row) ? null : new ColumnarArray(children[0], getInt(row), length(row));
  }

  @Override
  public ColumnarMap getMap(int row) {
    ArrowColumn[] entry = children[0].children;
    return isNullAt(row) ? null : new ColumnarMap(entry[0], entry[1], getInt(row), length(row));
  }

  @Override
  public ColumnVector getChild(int ordinal) {
    return children[ordinal];
  }
}
