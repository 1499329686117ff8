package spillway;

import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** The buffers that a view or a page has handed out. Its owner synchronizes the calls. */
final class Slices {
  private final List<WeakReference<ByteBuffer>> lent = new ArrayList<>();
  private int pruneAt = 16;

  ByteBuffer lend(ByteBuffer buffer) {
    if (lent.size() == pruneAt) {
      lent.removeIf(reference -> reference.refersTo(null));
      pruneAt = 2 * lent.size() + 16;
    }
    lent.add(new WeakReference<>(buffer));
    return buffer;
  }

  void revokeAll() {
    for (WeakReference<ByteBuffer> reference : lent) {
      ByteBuffer buffer = reference.get();
      if (buffer != null) {
        revoke(buffer);
      }
    }
    lent.clear();
  }

  /** Java has no way to take a buffer back, but every access checks its bounds. */
  static void revoke(ByteBuffer buffer) {
    Native.takeCapacity(buffer);
    buffer.limit(0);
  }
}
