package spillway.spark.columns;

import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DoubleType;
import org.apache.spark.sql.types.FloatType;
import org.apache.spark.sql.types.UserDefinedType;

/**
 * How an UnsafeRow holds a column's values: as bytes, or in a word. A word is cached as its key, an
 * integer that is ordered as SQL orders the values.
 */
enum Form {
  BYTES(0),
  INT8(1),
  INT16(2),
  INT32(4),
  INT64(8),
  FLOAT(4),
  DOUBLE(8);

  // The NaNs with a sign. Taking their number from each key wraps them around to the top.
  private static final int NEGATIVE_FLOAT_NANS = (1 << 23) - 1;
  private static final long NEGATIVE_DOUBLE_NANS = (1L << 52) - 1;

  /** In bytes. */
  final int width;

  private final int unusedBits;

  Form(int width) {
    this.width = width;
    unusedBits = Long.SIZE - Byte.SIZE * width;
  }

  static Form of(DataType type) {
    if (type instanceof UserDefinedType<?> defined) {
      return of(defined.sqlType());
    }
    if (!UnsafeRow.isFixedLength(type)) {
      return BYTES;
    }
    return switch (type.defaultSize()) {
      case 1 -> INT8;
      case 2 -> INT16;
      case 4 -> type instanceof FloatType ? FLOAT : INT32;
      default -> type instanceof DoubleType ? DOUBLE : INT64;
    };
  }

  boolean isFloating() {
    return this == FLOAT || this == DOUBLE;
  }

  long keyOf(long word) {
    if (this == DOUBLE) {
      return (word ^ word >> 63 >>> 1) - NEGATIVE_DOUBLE_NANS;
    }
    if (this == FLOAT) {
      int bits = (int) word;
      return (bits ^ bits >> 31 >>> 1) - NEGATIVE_FLOAT_NANS;
    }
    return word << unusedBits >> unusedBits;
  }

  long wordOf(long key) {
    if (this == DOUBLE) {
      return doubleBits(key);
    }
    return (this == FLOAT ? floatBits(key) : key) & -1L >>> unusedBits;
  }

  static long doubleBits(long key) {
    long ordered = key + NEGATIVE_DOUBLE_NANS;
    return ordered ^ ordered >> 63 >>> 1;
  }

  static int floatBits(long key) {
    int ordered = (int) key + NEGATIVE_FLOAT_NANS;
    return ordered ^ ordered >> 31 >>> 1;
  }
}
