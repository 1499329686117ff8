package spillway;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;

/** Execution memory in the pool. It lasts until it or its task is closed. */
public final class Page implements AutoCloseable {
  private final Task task;
  private final Region region;
  private final int size;

  Page(Task task, Handle taskHandle, Handle client, long page, int size) {
    this.task = task;
    this.size = size;
    // The task must not be collected, and so end, while a buffer may be in use.
    region =
        new Region(
            client,
            "page",
            page,
            handle -> {
              Native.freePage(handle);
              Reference.reachabilityFence(taskHandle);
            },
            Native.pageData(page),
            size);
  }

  /**
   * Returns a direct buffer of the page, which is big-endian and not zeroed. Closing the page
   * leaves the buffer empty. Never write to a slice or a duplicate after that, as its memory is
   * then somebody else's.
   */
  public ByteBuffer buffer() {
    return region.lend(0, size, false);
  }

  @Override
  public void close() {
    region.close();
    task.forget(this);
  }
}
