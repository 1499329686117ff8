package spillway;

import java.lang.ref.WeakReference;
import java.util.ArrayDeque;
import java.util.function.Consumer;

/**
 * Things that are dear to make, kept for reuse until the next garbage collection. So they need no
 * bound, and do not grow old. A thread-local would make one for each virtual thread.
 */
final class Recycler<T> {
  private static final int STRIPES = 32;

  /** The idle objects of a few threads. */
  static final class Stripe<T> extends BriefLock {
    private WeakReference<ArrayDeque<T>> kept = new WeakReference<>(null);
    private boolean closed;

    /** Returns null if it has none. */
    T take() {
      lock();
      try {
        ArrayDeque<T> idle = kept.get();
        return idle == null ? null : idle.pollLast();
      } finally {
        unlock();
      }
    }

    /** Returns false once it is closed. */
    boolean keep(T item) {
      lock();
      try {
        ArrayDeque<T> idle = kept.get();
        if (idle == null) {
          idle = new ArrayDeque<>();
          kept = new WeakReference<>(idle);
        }
        return !closed && idle.add(item);
      } finally {
        unlock();
      }
    }

    private void close(Consumer<T> discard) {
      lock();
      closed = true;
      unlock();
      for (T item = take(); item != null; item = take()) {
        discard.accept(item);
      }
    }
  }

  @SuppressWarnings("unchecked")
  private final Stripe<T>[] stripes = (Stripe<T>[]) new Stripe<?>[STRIPES];

  Recycler() {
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
