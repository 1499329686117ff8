package spillway.spark.columns;

import org.apache.spark.unsafe.Platform;

/** Reads what {@link Output} wrote, from an array or, with no base, from off the heap. */
final class Input {
  final Object base;
  private long address;

  Input(Object base, long address) {
    this.base = base;
    this.address = address;
  }

  /** Returns where the bytes that it passes begin. */
  long skip(long length) {
    address += length;
    return address - length;
  }

  int getByte() {
    return Platform.getByte(base, skip(Byte.BYTES));
  }

  int getInt() {
    return Platform.getInt(base, skip(Integer.BYTES));
  }

  long getLong() {
    return Platform.getLong(base, skip(Long.BYTES));
  }

  long skipSection() {
    return skip(getInt());
  }
}
