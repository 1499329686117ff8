package spillway;

import java.util.Arrays;
import java.util.Collection;

/** A batch's names as they cross to C: end to end in one array, and where each ends. */
final class Names {
  byte[] text = new byte[256];
  int[] ends = new int[16];
  int count;

  static Names of(Collection<String> names) {
    Names packed = new Names();
    names.forEach(packed::add);
    return packed;
  }

  void add(String name) {
    byte[] bytes = Native.utf8(name);
    int start = count == 0 ? 0 : ends[count - 1];
    int end = Math.addExact(start, bytes.length);
    if (end > text.length) {
      text = Arrays.copyOf(text, Math.max(end, 2 * text.length));
    }
    if (count == ends.length) {
      ends = Arrays.copyOf(ends, 2 * count);
    }
    System.arraycopy(bytes, 0, text, start, bytes.length);
    ends[count++] = end;
  }
}
