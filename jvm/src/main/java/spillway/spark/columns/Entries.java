package spillway.spark.columns;

import org.apache.spark.sql.catalyst.expressions.codegen.UnsafeRowWriter;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.unsafe.types.UTF8String;

/** A dictionary's byte strings, where they lie. */
record Entries(Object base, long address, long[] offsets) {
  /** Spark's string is also its way to point at any bytes. */
  UTF8String get(int entry) {
    long start = offsets[entry];
    return UTF8String.fromAddress(base, address + start, (int) (offsets[entry + 1] - start));
  }

  /** As Spark's expressions take it. */
  Object value(int entry, DataType type) {
    if (type instanceof StringType) {
      return get(entry);
    }
    UnsafeRowWriter writer = new UnsafeRowWriter(1, 2 * Long.BYTES);
    writer.resetRowWriter();
    writer.write(0, get(entry));
    return writer.getRow().get(0, type);
  }
}
