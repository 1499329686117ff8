package spillway;

import java.nio.ByteBuffer;
import java.util.Objects;
import java.util.function.LongConsumer;

/**
 * The shared memory of a view or a page, lent out as buffers. Closing empties those. Their slices
 * are out of our reach, so the store stays mapped until they are collected, and none can fault.
 */
final class Region {
  private final Handle client;
  private final Handle handle;
  private final long address;
  private final long size;
  private final Loans loans = new Loans();

  /** Call it while the client's handle cannot be freed. */
  Region(Handle client, String kind, long handle, LongConsumer free, long address, long size) {
    this.client = client;
    this.handle = client.child(kind, handle, free);
    this.address = address;
    this.size = size;
  }

  synchronized ByteBuffer lend(long offset, int length, boolean readOnly) {
    Objects.checkFromIndexSize(offset, length, size);
    ByteBuffer root = handle.call(alive -> Native.wrap(address + offset, length));
    client.retain();
    // Every buffer that derives from the root refers to it, and the action refers to this region.
    Handle.CLEANER.register(root, this::forgetBuffer);
    return loans.lend(readOnly ? root.asReadOnlyBuffer() : root);
  }

  private void forgetBuffer() {
    client.release();
  }

  synchronized void close() {
    loans.revokeAll();
    handle.close();
  }
}
