package spillway.spark.columns;

import java.util.Arrays;
import java.util.Comparator;
import org.apache.spark.sql.catalyst.expressions.RowOrdering;
import org.apache.spark.sql.catalyst.expressions.XXH64;
import org.apache.spark.sql.catalyst.util.TypeUtils;
import org.apache.spark.sql.types.AtomicType;
import org.apache.spark.sql.types.BinaryType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.array.ByteArrayMethods;

/** Gives byte strings numbers, and equal ones the same number for as long as that pays. */
final class DictionaryBuilder {
  // If so many entries have not had so many repeats, the rest of the batch is not searched.
  private static final int TRIAL_ENTRIES = 2048;
  private static final int TRIAL_REPEATS = 32;

  private final DataType type;
  private final Comparator<Object> order;
  private final Output bytes = new Output();
  private long[] offsets = new long[16];
  private int[] hashes = new int[16];
  private int[] table = new int[32]; // An entry's number, plus one.
  private int size;
  private int repeats;

  DictionaryBuilder(DataType type) {
    this.type = type;
    order = hasBounds(type) ? TypeUtils.getInterpretedOrdering(type) : null;
  }

  /** Whether Spark skips batches by the bounds of such a column. */
  static boolean hasBounds(DataType type) {
    return type instanceof AtomicType
        && !(type instanceof BinaryType)
        && RowOrdering.isOrderable(type);
  }

  int size() {
    return size;
  }

  Entries entries() {
    return new Entries(bytes.array(), Platform.BYTE_ARRAY_OFFSET, offsets);
  }

  int add(Object base, long address, int length) {
    if (size + 1 == offsets.length) {
      grow();
    }
    if (isSearched()) {
      int hash = (int) XXH64.hashUnsafeBytes(base, address, length, 0);
      int slot = hash & table.length - 1;
      for (; table[slot] != 0; slot = slot + 1 & table.length - 1) {
        int entry = table[slot] - 1;
        if (hashes[entry] == hash && has(entry, base, address, length)) {
          repeats++;
          return entry;
        }
      }
      hashes[size] = hash;
      table[slot] = size + 1;
    }
    bytes.put(base, address, length);
    offsets[size + 1] = bytes.size();
    return size++;
  }

  private boolean isSearched() {
    return size < TRIAL_ENTRIES || repeats >= TRIAL_REPEATS;
  }

  private boolean has(int entry, Object base, long address, int length) {
    return offsets[entry + 1] - offsets[entry] == length
        && ByteArrayMethods.arrayEquals(
            bytes.array(), Platform.BYTE_ARRAY_OFFSET + offsets[entry], base, address, length);
  }

  private void grow() {
    offsets = Arrays.copyOf(offsets, 2 * offsets.length);
    hashes = Arrays.copyOf(hashes, offsets.length);
    table = new int[2 * offsets.length];
    for (int entry = 0; entry < size && isSearched(); entry++) {
      int slot = hashes[entry] & table.length - 1;
      while (table[slot] != 0) {
        slot = slot + 1 & table.length - 1;
      }
      table[slot] = entry + 1;
    }
  }

  /** The numbers of the least and the greatest entry, if the type has bounds. */
  void writeBounds(Output out) {
    int least = 0;
    int greatest = 0;
    if (order != null) {
      Entries entries = entries();
      Object low = entries.value(0, type);
      Object high = low;
      for (int entry = 1; entry < size; entry++) {
        Object value = entries.value(entry, type);
        if (order.compare(value, high) > 0) {
          high = value;
          greatest = entry;
        } else if (order.compare(value, low) < 0) {
          low = value;
          least = entry;
        }
      }
    }
    out.putLong(least);
    out.putLong(greatest);
  }

  void clear() {
    bytes.clear();
    Arrays.fill(table, 0);
    size = 0;
    repeats = 0;
  }
}
