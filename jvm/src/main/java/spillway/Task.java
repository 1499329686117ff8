package spillway;

import static spillway.Native.unsigned;

import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** A share of the on-heap pool's execution memory, under Spark's rules. */
public final class Task implements AutoCloseable {
  private final Handle client;
  private final Handle handle;
  // Guards the closing too, so that no page is handed out once the others have been taken back.
  private final Set<Page> pages = new HashSet<>();

  Task(Handle client, long task) {
    this.client = client;
    handle = client.child("task", task, Native::freeTask);
  }

  /** Charges the task for memory that you keep elsewhere. Returns the grant, which may be short. */
  public long reserveUpTo(long size) {
    return handle.call(task -> Native.reserve(task, unsigned(size, "a size")));
  }

  /** Gives back some of what was reserved. */
  public void release(long size) {
    handle.run(task -> Native.release(task, unsigned(size, "a size")));
  }

  /** Returns what it may hold in all as things stand: 1/N, or its minimum if that is more. */
  public long share() {
    return handle.call(Native::share);
  }

  /** As {@link #require(long, Duration)}, waiting for 30 s at most. */
  public void require(long minimum) {
    handle.run(task -> Native.require(task, unsigned(minimum, "a minimum"), 0));
  }

  /**
   * Waits until this many bytes are set aside for the task's own requests; 0 gives them up. Fails
   * with NO_MEMORY if no task could have that much, or if waiting would deadlock.
   */
  public void require(long minimum, Duration wait) {
    handle.run(task -> Native.require(task, unsigned(minimum, "a minimum"), Native.millis(wait)));
  }

  /** Returns the bytes that are reserved or in pages. */
  public long held() {
    return handle.call(Native::held);
  }

  /** Returns all of this many bytes in the pool, or fails with NO_MEMORY. */
  public Page allocate(int size) {
    return handle.call(
        task -> {
          Page page =
              new Page(this, handle, client, Native.allocate(task, unsigned(size, "a size")), size);
          synchronized (pages) {
            if (handle.isOpen()) {
              pages.add(page);
              return page;
            }
          }
          page.close();
          throw new IllegalStateException("this task is closed");
        });
  }

  void forget(Page page) {
    synchronized (pages) {
      pages.remove(page);
    }
  }

  /** Frees all that the task holds, and closes its pages. */
  @Override
  public void close() {
    synchronized (pages) {
      List.copyOf(pages).forEach(Page::close);
      handle.close();
    }
  }
}
