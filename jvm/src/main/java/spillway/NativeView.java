package spillway;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.function.LongConsumer;

/**
 * A C view, which serves one {@link View} after another. Making a direct buffer and telling the
 * cleaner of it take several times as long as a get, so they are done once for them all.
 *
 * <p>Every buffer that it lends, and every slice of those, refers to {@code fields}. Only when that
 * is collected does a view that nobody closed lose its pin, and the client its mapping.
 */
final class NativeView {
  // Of spillway_view, whose layout never changes.
  private static final int DATA = 0;
  private static final int SIZE = 8;
  private static final int IN_SHARED_MEMORY = 24;
  // A name follows it, which C reads for less than it would an array.
  private static final int NAME = 64;
  private static final int LONGEST_NAME = 255;

  /** The native views of one client. Each keeps that from being freed. */
  record Source(Handle client, Recycler<NativeView> idle) {
    NativeView take() {
      Recycler.Stripe<NativeView> home = idle.ofThisThread();
      NativeView spare = home.take();
      return spare != null ? spare : new NativeView(client, home);
    }

    /** {@code pin} fills the C view at an address, or throws. */
    View view(LongConsumer pin) {
      NativeView nativeView = take();
      try {
        pin.accept(nativeView.address);
      } catch (RuntimeException | Error failure) {
        nativeView.giveBack();
        throw failure;
      }
      return new View(nativeView);
    }

    void close() {
      idle.close(NativeView::discard);
    }
  }

  final long address;
  private final Recycler.Stripe<NativeView> home;
  private final ByteBuffer fields;
  private final Cleaner.Cleanable freeing;
  // Spans 2 GiB, mapped or not, so that a view needs only a slice. Null until the first.
  private ByteBuffer span;
  private long spanStart = Long.MAX_VALUE;

  private NativeView(Handle client, Recycler.Stripe<NativeView> home) {
    client.retain();
    long view = Native.newView();
    this.home = home;
    address = view;
    fields = Native.wrap(view, NAME + LONGEST_NAME).order(ByteOrder.nativeOrder());
    freeing =
        Handle.CLEANER.register(
            fields,
            () -> {
              Native.freeView(view);
              client.release();
            });
  }

  /** Pins the block, or returns false for a miss. */
  boolean get(long client, String name, long waitMillis) {
    int length = name.length();
    if (!copyIfAscii(name)) {
      byte[] text = Native.utf8(name);
      if (text.length > LONGEST_NAME) {
        return Native.contains(client, text); // Throws, in the library's words.
      }
      fields.put(NAME, text);
      length = text.length;
    }
    return Native.get(client, address + NAME, length, waitMillis, address);
  }

  private boolean copyIfAscii(String name) {
    for (int i = 0; i < name.length(); i++) {
      char next = name.charAt(i);
      if (next >= 0x80 || i == LONGEST_NAME) {
        return false;
      }
      fields.put(NAME + i, (byte) next);
    }
    return true;
  }

  long size() {
    return fields.getLong(SIZE);
  }

  boolean isShared() {
    return fields.getLong(IN_SHARED_MEMORY) != 0;
  }

  long data() {
    return fields.getLong(DATA);
  }

  /** Returns a read-only buffer of a range that the caller has checked. */
  ByteBuffer lend(long offset, int length) {
    long start = data() + offset;
    int slack = Integer.MAX_VALUE - length;
    if (start < spanStart || start - spanStart > slack) {
      if (span == null) {
        span = fields.asReadOnlyBuffer();
      }
      spanStart = start - slack / 2;
      Native.aim(span, spanStart);
    }
    return span.slice((int) (start - spanStart), length);
  }

  /** Unpins the block, takes the capacity of {@code slice} unless that is null, and gives back. */
  void release(ByteBuffer slice) {
    Native.releaseView(address, slice);
    Reference.reachabilityFence(fields);
    giveBack();
  }

  /** For one that holds no block. */
  void giveBack() {
    if (!home.keep(this)) {
      discard();
    }
  }

  private void discard() {
    if (span == null) {
      freeing.clean();
    }
  }
}
