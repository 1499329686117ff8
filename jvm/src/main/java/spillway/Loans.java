package spillway;

import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** The buffers that a view or a page has handed out. Its owner synchronizes the calls. */
final class Loans {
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
    lent.stream().map(Reference::get).filter(Objects::nonNull).forEach(Native::revoke);
    lent.clear();
  }
}
