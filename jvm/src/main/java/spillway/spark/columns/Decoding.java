package spillway.spark.columns;

import java.util.Arrays;
import org.apache.spark.unsafe.Platform;
import spillway.spark.columns.Encoding.Kind;

/** Reads what an {@link Encoding} wrote. It may load, and ignore, up to 8 bytes past the end. */
final class Decoding {
  private static final Kind[] KINDS = Kind.values();

  private Decoding() {}

  private record Packed(Object base, long address, int width, long mask, long least) {
    static Packed read(Input in, int count) {
      int width = in.getByte();
      long least = in.getLong();
      long address = in.skip(((long) count * width + Byte.SIZE - 1) / Byte.SIZE);
      return new Packed(in.base, address, width, width == 0 ? 0 : -1L >>> -width, least);
    }

    long get(int index) {
      long bit = (long) index * width;
      return least + (Platform.getLong(base, address + (bit >>> 3)) >>> (bit & 7) & mask);
    }

    void get(Selection rows, long[] into) {
      int count = rows.count();
      if (rows.isAll()) {
        for (int i = 0; i < count; i++) {
          into[i] = get(i);
        }
        return;
      }
      int[] indices = rows.indices();
      for (int i = 0; i < count; i++) {
        into[i] = get(indices[i]);
      }
    }
  }

  /** Leaves the selected values at the array's start. It must have room for them all. */
  static void read(Input in, Selection rows, long[] into) {
    int total = rows.total();
    switch (KINDS[in.getByte()]) {
      case PACKED -> Packed.read(in, total).get(rows, into);
      case DICTIONARY -> readDictionary(in, rows, into);
      case RUNS -> {
        readRuns(in, total, into);
        rows.compact(into);
      }
      default -> {
        readDeltas(in, total, into);
        rows.compact(into);
      }
    }
  }

  private static void readDictionary(Input in, Selection rows, long[] into) {
    Packed entries = Packed.read(in, in.getInt());
    Packed.read(in, rows.total()).get(rows, into);
    for (int i = 0, count = rows.count(); i < count; i++) {
      into[i] = entries.get((int) into[i]);
    }
  }

  private static void readRuns(Input in, int total, long[] into) {
    int runs = in.getInt();
    Packed lengths = Packed.read(in, runs);
    read(in, Selection.all(runs), into);
    // From the end, so that no run covers the value of one that is still to come.
    for (int run = runs - 1, end = total; run >= 0; run--) {
      int start = end - (int) lengths.get(run);
      Arrays.fill(into, start, end, into[run]);
      end = start;
    }
  }

  private static void readDeltas(Input in, int total, long[] into) {
    long value = in.getLong();
    read(in, Selection.all(total), into);
    for (int i = 0; i < total; i++) {
      value += into[i];
      into[i] = value;
    }
  }
}
