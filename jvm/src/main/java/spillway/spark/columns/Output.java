package spillway.spark.columns;

import java.util.Arrays;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.array.ByteArrayMethods;

/** Bytes that grow at their end, in the machine's order. */
final class Output {
  private byte[] bytes = new byte[256];
  private int size;

  int size() {
    return size;
  }

  byte[] array() {
    return bytes;
  }

  void clear() {
    size = 0;
  }

  private long append(int length) {
    int start = size;
    size = Math.addExact(start, length);
    if (size > bytes.length) {
      long doubled = Math.min(2L * bytes.length, ByteArrayMethods.MAX_ROUNDED_ARRAY_LENGTH);
      bytes = Arrays.copyOf(bytes, (int) Math.max(size, doubled));
    }
    return (long) Platform.BYTE_ARRAY_OFFSET + start;
  }

  void putByte(int value) {
    long at = append(Byte.BYTES);
    Platform.putByte(bytes, at, (byte) value);
  }

  void putInt(int value) {
    long at = append(Integer.BYTES);
    Platform.putInt(bytes, at, value);
  }

  void putLong(long value) {
    long at = append(Long.BYTES);
    Platform.putLong(bytes, at, value);
  }

  void put(Object base, long address, int length) {
    long at = append(length);
    Platform.copyMemory(base, address, bytes, at, length);
  }

  /** Puts integers after their size in bytes, so that a reader can pass over them. */
  void putSection(long[] values, int count) {
    long at = append(Integer.BYTES);
    int start = size;
    Encoding.smallest(values, count).write(this);
    Platform.putInt(bytes, at, size - start);
  }
}
