package spillway;

import java.lang.ref.WeakReference;
import java.util.ArrayDeque;
import java.util.function.Consumer;

/**
 * Things that are dear to make, kept for reuse until the next garbage collection. So they need no
 * bound, and do not grow old. A thread-local would make one for each virtual thread.
 */
final class Spares<T> {
  private static final int STRIPES = 32;

  /** The spares of a few threads. */
  static final class Stripe<T> extends BriefLock {
    private WeakReference<ArrayDeque<T>> kept = new WeakReference<>(null);
    private boolean closed;

    /** Returns null if it has none. */
    T take() {
      lock();
      try {
        ArrayDeque<T> spares = kept.get();
        return spares == null ? null : spares.pollLast();
      } finally {
        unlock();
      }
    }

    /** Returns false once it is closed. */
    boolean keep(T spare) {
      lock();
      try {
        ArrayDeque<T> spares = kept.get();
        if (spares == null) {
          spares = new ArrayDeque<>();
          kept = new WeakReference<>(spares);
        }
        return !closed && spares.add(spare);
      } finally {
        unlock();
      }
    }

    private void close(Consumer<T> discard) {
      lock();
      closed = true;
      unlock();
      for (T spare = take(); spare != null; spare = take()) {
        discard.accept(spare);
      }
    }
  }

  @SuppressWarnings("unchecked")
  private final Stripe<T>[] stripes = (Stripe<T>[]) new Stripe<?>[STRIPES];

  Spares() {
    for (int i = 0; i < STRIPES; i++) {
      stripes[i] = new Stripe<>();
    }
  }

  Stripe<T> ofThisThread() {
    return stripes[(int) Thread.currentThread().getId() & (STRIPES - 1)];
  }

  void close(Consumer<T> discard) {
    for (Stripe<T> stripe : stripes) {
      stripe.close(discard);
    }
  }
}
