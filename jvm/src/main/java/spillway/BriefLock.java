package spillway;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;

/**
 * A lock for a few instructions, which threads seldom contend for. It takes one atomic operation
 * where a monitor takes two, and a get locks four times. It is a base class to save an allocation.
 */
abstract class BriefLock {
  private static final VarHandle LOCKED;

  static {
    try {
      LOCKED = MethodHandles.lookup().findVarHandle(BriefLock.class, "locked", int.class);
    } catch (ReflectiveOperationException e) {
      throw new ExceptionInInitializerError(e);
    }
  }

  private int locked;

  final void lock() {
    while (!LOCKED.compareAndSet(this, 0, 1)) {
      Thread.yield();
    }
  }

  final void unlock() {
    LOCKED.setRelease(this, 0);
  }
}
