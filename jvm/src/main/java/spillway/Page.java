package spillway;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;

/** Execution memory in the pool. It lasts until it is sealed, or it or its task is closed. */
public final class Page implements AutoCloseable {
  private final Task task;
  private final Handle client;
  private final Handle handle;
  private final long address;
  private final int size;
  private final Slices slices = new Slices();

  /** Call it while the client's handle cannot be freed. */
  Page(Task task, Handle taskHandle, Handle client, long page, int size) {
    this.task = task;
    this.client = client;
    this.size = size;
    address = Native.pageData(page);
    // The task must not be collected, and so end, while a buffer may be in use.
    handle =
        client.child(
            "page",
            page,
            freed -> {
              Native.freePage(freed);
              Reference.reachabilityFence(taskHandle);
            });
  }

  /**
   * Returns a direct buffer of the page, which is big-endian and not zeroed. Closing or sealing the
   * page leaves the buffer empty. Never write to a slice or a duplicate after that, as its memory
   * is then somebody else's.
   */
  public synchronized ByteBuffer buffer() {
    ByteBuffer root = handle.call(alive -> Native.wrap(address, size));
    // Slices are out of our reach, so the store stays mapped until they are collected. Each refers
    // to the root, and the action refers to this page.
    client.retain();
    Handle.CLEANER.register(root, this::forgetBuffer);
    return slices.lend(root);
  }

  private void forgetBuffer() {
    client.release();
  }

  /**
   * Makes a block of the first {@code length} bytes, with no copy or, at DISK_ONLY, straight on
   * disk, and closes the page. A failure leaves the page as it was.
   */
  public void sealAs(String name, int length, PutOptions options) {
    synchronized (this) {
      handle.run(
          page ->
              Native.sealPage(
                  page,
                  Native.utf8(name),
                  Native.unsigned(length, "a length"),
                  options.level.ordinal(),
                  options.flags,
                  options.group,
                  options.ttlMillis));
      free();
    }
    task.forget(this);
  }

  private synchronized void free() {
    slices.revokeAll();
    handle.close();
  }

  @Override
  public void close() {
    free();
    task.forget(this);
  }
}
