package spillway;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/** A C handle, which is freed once it is closed or collected, and nothing is using it. */
final class Handle {
  static final Cleaner CLEANER = Cleaner.create();

  /** Apart from the handle, so that the cleaner does not keep that alive. */
  private record Users(AtomicInteger count, long address, LongConsumer free) {
    void leave() {
      if (count.decrementAndGet() == 0) {
        free.accept(address);
      }
    }
  }

  private final String kind;
  private final Users users;
  private final Cleaner.Cleanable closing;
  private volatile boolean open = true;

  Handle(String kind, long address, LongConsumer free) {
    this.kind = kind;
    users = new Users(new AtomicInteger(1), address, free); // Being open counts as a use.
    closing = CLEANER.register(this, users::leave);
  }

  /** Returns a handle that keeps this one from being freed. Call it while this one is in use. */
  Handle child(String kind, long address, LongConsumer free) {
    retain();
    return new Handle(kind, address, free.andThen(freed -> release()));
  }

  <T> T call(LongFunction<T> function) {
    long address = enter();
    try {
      return function.apply(address);
    } finally {
      release();
      Reference.reachabilityFence(this);
    }
  }

  /** Returns the address, which lasts until a release. */
  long enter() {
    long address = address();
    retain();
    return address;
  }

  /** For one who has retained it before it uses this. */
  long address() {
    if (!open) {
      throw closed();
    }
    return users.address();
  }

  void run(LongConsumer action) {
    call(
        handle -> {
          action.accept(handle);
          return null;
        });
  }

  /** Puts off the freeing until a release. */
  void retain() {
    if (users.count().getAndUpdate(count -> count == 0 ? 0 : count + 1) == 0) {
      throw closed();
    }
  }

  void release() {
    users.leave();
  }

  boolean isOpen() {
    return open;
  }

  void close() {
    open = false;
    closing.clean();
  }

  private IllegalStateException closed() {
    return new IllegalStateException("this " + kind + " is closed");
  }
}
