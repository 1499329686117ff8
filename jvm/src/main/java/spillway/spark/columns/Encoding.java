package spillway.spark.columns;

import java.util.EnumSet;
import java.util.Set;

/** Some integers, and a way to write them. {@link Decoding} reads them back. */
interface Encoding {
  /** The first byte of each. */
  enum Kind {
    PACKED,
    RUNS,
    DELTAS,
    DICTIONARY
  }

  /** Its size, less the header's. */
  long bits();

  void write(Output out);

  /** The values must stay as they are until it is written. There is at least one. */
  static Encoding smallest(long[] values, int count) {
    return smallest(values, count, EnumSet.allOf(Kind.class));
  }

  private static Encoding smallest(long[] values, int count, Set<Kind> allowed) {
    Packed packed = Packed.of(values, count);
    Encoding best = packed;
    if (allowed.contains(Kind.RUNS)) {
      best = better(best, Runs.of(packed, allowed));
    }
    if (allowed.contains(Kind.DELTAS)) {
      best = better(best, Deltas.of(packed, allowed));
    }
    return better(best, Dictionary.of(packed, toBeat(best)));
  }

  // The later kinds are slower to read, so they must save an eighth, and their headers.
  private static long toBeat(Encoding best) {
    return best.bits() - best.bits() / 8 - 128;
  }

  private static Encoding better(Encoding best, Encoding other) {
    return other != null && other.bits() < toBeat(best) ? other : best;
  }

  private static Set<Kind> without(Kind kind, Set<Kind> kinds) {
    Set<Kind> rest = EnumSet.copyOf(kinds);
    rest.remove(kind);
    return rest;
  }

  /** How far each is above the least, in as many bits as the greatest needs. */
  record Packed(long[] values, int count, long least, int width) implements Encoding {
    // One load of a word reaches this many bits from any bit of a byte.
    private static final int WIDEST_PART_OF_A_WORD = 57;

    static Packed of(long[] values, int count) {
      long least = values[0];
      long greatest = least;
      for (int i = 1; i < count; i++) {
        least = Math.min(least, values[i]);
        greatest = Math.max(greatest, values[i]);
      }
      int width = Long.SIZE - Long.numberOfLeadingZeros(greatest - least);
      return new Packed(values, count, least, width > WIDEST_PART_OF_A_WORD ? Long.SIZE : width);
    }

    @Override
    public long bits() {
      return (long) count * width;
    }

    @Override
    public void write(Output out) {
      out.putByte(Kind.PACKED.ordinal());
      writeBare(out);
    }

    void writeBare(Output out) {
      out.putByte(width);
      out.putLong(least);
      long word = 0;
      int filled = 0;
      for (int i = 0; i < count && width != 0; i++) {
        long value = values[i] - least;
        word |= value << filled;
        filled += width;
        if (filled >= Long.SIZE) {
          out.putLong(word);
          filled -= Long.SIZE;
          word = filled == 0 ? 0 : value >>> (width - filled);
        }
      }
      for (; filled > 0; filled -= Byte.SIZE, word >>>= Byte.SIZE) {
        out.putByte((int) word);
      }
    }
  }

  /** Each run of equal values, as its length and its value. */
  record Runs(Packed lengths, Encoding values) implements Encoding {
    private static final int LEAST_BITS_OF_A_LENGTH = 3;

    /** Null if it cannot be the smallest. So are the others. */
    static Runs of(Packed all, Set<Kind> allowed) {
      long[] from = all.values();
      int count = 1;
      for (int i = 1; i < all.count(); i++) {
        long change = from[i] ^ from[i - 1];
        count += (int) ((change | -change) >>> (Long.SIZE - 1));
      }
      if ((long) count * (all.width() + LEAST_BITS_OF_A_LENGTH) >= toBeat(all)) {
        return null;
      }
      long[] lengths = new long[count];
      long[] values = new long[count];
      for (int run = 0, end = 0; run < count; run++) {
        int start = end;
        values[run] = from[start];
        while (end < all.count() && from[end] == from[start]) {
          end++;
        }
        lengths[run] = end - start;
      }
      return new Runs(
          Packed.of(lengths, count), smallest(values, count, without(Kind.RUNS, allowed)));
    }

    @Override
    public long bits() {
      return lengths.bits() + values.bits();
    }

    @Override
    public void write(Output out) {
      out.putByte(Kind.RUNS.ordinal());
      out.putInt(lengths.count());
      lengths.writeBare(out);
      values.write(out);
    }
  }

  /** How far each is from the one before. The sums may wrap. */
  record Deltas(long start, Encoding steps) implements Encoding {
    private static final int SAMPLE = 64;

    static Deltas of(Packed all, Set<Kind> allowed) {
      if (all.width() < 2 || all.count() < SAMPLE || !hasShortSteps(all)) {
        return null;
      }
      long[] values = all.values();
      long[] steps = new long[all.count()];
      for (int i = 1; i < steps.length; i++) {
        steps[i] = values[i] - values[i - 1];
      }
      steps[0] = steps[1]; // So that it widens nothing.
      return new Deltas(
          values[0] - steps[0], smallest(steps, steps.length, without(Kind.DELTAS, allowed)));
    }

    private static boolean hasShortSteps(Packed all) {
      int wide = 0;
      for (long i = 0; i < SAMPLE; i++) {
        int at = (int) (i * (all.count() - 1) / SAMPLE);
        wide += Math.abs(all.values()[at + 1] - all.values()[at]) >>> all.width() - 2 != 0 ? 1 : 0;
      }
      return wide <= SAMPLE / 8;
    }

    @Override
    public long bits() {
      return steps.bits();
    }

    @Override
    public void write(Output out) {
      out.putByte(Kind.DELTAS.ordinal());
      out.putLong(start);
      steps.write(out);
    }
  }

  /** The distinct values, and which of them each is. */
  record Dictionary(Packed entries, Packed codes) implements Encoding {
    private static final int WIDEST_CODE = 16;
    private static final long GOLDEN_RATIO = 0x9e3779b97f4a7c15L;
    // So that values that all hash alike cost no more than others.
    private static final int PROBES_PER_VALUE = 8;

    static Dictionary of(Packed all, long mostBits) {
      int most = mostEntries(all, mostBits);
      if (most < 2) {
        return null;
      }
      int[] table = new int[4 * Integer.highestOneBit(most)]; // An entry's code, plus one.
      int shift = Long.SIZE - Integer.numberOfTrailingZeros(table.length);
      long[] entries = new long[most];
      char[] found = new char[all.count()];
      int size = 0;
      long probes = (long) PROBES_PER_VALUE * found.length;
      for (int i = 0; i < found.length; i++) {
        long value = all.values()[i];
        int slot = (int) ((value ^ value >>> Integer.SIZE) * GOLDEN_RATIO >>> shift);
        for (; table[slot] != 0 && entries[table[slot] - 1] != value; probes--) {
          slot = slot + 1 & table.length - 1;
        }
        if (probes < 0 || (table[slot] == 0 && size == most)) {
          return null;
        }
        if (table[slot] == 0) {
          entries[size++] = value;
          table[slot] = size;
        }
        found[i] = (char) (table[slot] - 1);
      }
      long[] codes = new long[found.length];
      for (int i = 0; i < codes.length; i++) {
        codes[i] = found[i];
      }
      return new Dictionary(Packed.of(entries, size), Packed.of(codes, codes.length));
    }

    private static int mostEntries(Packed all, long mostBits) {
      long most = 0;
      for (int width = 1; width <= WIDEST_CODE && width < all.width(); width++) {
        long room = mostBits - (long) width * all.count();
        most = Math.max(most, Math.min(1 << width, room / all.width()));
      }
      return (int) most;
    }

    @Override
    public long bits() {
      return entries.bits() + codes.bits();
    }

    @Override
    public void write(Output out) {
      out.putByte(Kind.DICTIONARY.ordinal());
      out.putInt(entries.count());
      entries.writeBare(out);
      codes.writeBare(out);
    }
  }
}
