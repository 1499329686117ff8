package spillway.spark.columns;

import java.util.Arrays;
import org.apache.spark.unsafe.Platform;

/**
 * One column of a batch, where it lies. A chunk of only nulls is empty. Any other has:
 *
 * <ol>
 *   <li>its number of nulls, and its least and greatest value;
 *   <li>if there are nulls, a section with 1 for each of them and 0 for each value;
 *   <li>a section of values, in which a null repeats its neighbour;
 *   <li>for bytes, a dictionary: its number of entries, a section of their offsets, and the bytes.
 * </ol>
 *
 * <p>A value is a key (see {@link Form}) or, for bytes, the number of an entry.
 */
public final class ColumnChunk {
  /** So many bytes past its end must be safe to load. */
  public static final int SLACK = Long.BYTES;

  final int nulls;
  final long least;
  final long greatest;
  private final Object base;
  private final int rows;
  private final long nullsAt;
  private final long valuesAt;
  private final long dictionaryAt;

  /** With no base, the address is off the heap. */
  public ColumnChunk(Object base, long address, int length, int rows) {
    this.base = base;
    this.rows = rows;
    Input in = new Input(base, address);
    boolean isEmpty = length == 0;
    nulls = isEmpty ? rows : in.getInt();
    least = isEmpty ? 0 : in.getLong();
    greatest = isEmpty ? 0 : in.getLong();
    nullsAt = isEmpty || nulls == 0 ? 0 : in.skipSection();
    valuesAt = isEmpty ? 0 : in.skipSection();
    dictionaryAt = in.skip(0);
  }

  boolean hasValues() {
    return nulls < rows;
  }

  /** Leaves 1 for each of these rows that is null, and 0 for the others. */
  void readNulls(Selection selection, long[] into) {
    if (nulls != 0 && hasValues()) {
      Decoding.read(new Input(base, nullsAt), selection, into);
    } else {
      Arrays.fill(into, 0, selection.count(), nulls == 0 ? 0 : 1);
    }
  }

  void readValues(Selection selection, long[] into) {
    Decoding.read(new Input(base, valuesAt), selection, into);
  }

  int entryCount() {
    return Platform.getInt(base, dictionaryAt);
  }

  /** The array needs room for one more than there are entries, and is theirs from then on. */
  Entries readEntries(long[] offsets) {
    Input in = new Input(base, dictionaryAt);
    int count = in.getInt();
    Decoding.read(new Input(base, in.skipSection()), Selection.all(count + 1), offsets);
    return new Entries(base, in.skip(0), offsets);
  }
}
