package spillway;

import java.nio.ByteBuffer;
import java.util.Map;

/**
 * Copies values into the store. Java makes the first copy, so that a buffer whose memory has gone,
 * as that of a truncated file, only throws. The caller keeps the client in use.
 */
final class Puts {
  // Up to here a second copy costs less than a writer.
  private static final int LARGEST_COPIED_TWICE = 16 << 10;
  private static final int MOST_IN_ONE_CALL = 256;

  private final long client;
  private final PutOptions options;
  private final Scratch scratch;
  private final Names names = new Names();
  private final int[] valueEnds = new int[MOST_IN_ONE_CALL];
  private int used;
  private SpillwayException firstFailure;

  private Puts(long client, PutOptions options, Scratch scratch) {
    this.client = client;
    this.options = options;
    this.scratch = scratch;
  }

  static void putOne(long client, String name, ByteBuffer value, PutOptions options) {
    byte[] text = Native.utf8(name);
    int size = value.remaining();
    int level = options.level.ordinal();
    if (size <= LARGEST_COPIED_TWICE) {
      try (Scratch scratch = Scratch.borrow()) {
        scratch.bytes.put(0, value, value.position(), size);
        Native.put(
            client,
            text,
            scratch.address,
            size,
            level,
            options.flags,
            options.group,
            options.ttlMillis);
      }
      return;
    }
    long writer =
        Native.create(client, text, size, level, options.flags, options.group, options.ttlMillis);
    fillOrFree(writer, value, size);
    Native.sealAndFreeWriter(writer);
  }

  /** The writer has room for {@code size} bytes. */
  static void fillOrFree(long writer, ByteBuffer value, int size) {
    try {
      if (size != 0) {
        Native.wrap(Native.writerData(writer), size).put(0, value, value.position(), size);
      }
    } catch (RuntimeException | Error failure) {
      Native.freeWriter(writer);
      throw failure;
    }
  }

  static void putMany(long client, Map<String, ByteBuffer> values, PutOptions options) {
    try (Scratch scratch = Scratch.borrow()) {
      Puts batch = new Puts(client, options, scratch);
      values.forEach(batch::add);
      batch.flush();
      if (batch.firstFailure != null) {
        throw batch.firstFailure;
      }
    }
  }

  private void add(String name, ByteBuffer value) {
    int size = value.remaining();
    boolean isLarge = size > LARGEST_COPIED_TWICE;
    if (isLarge || used + size > Scratch.SIZE || names.count == MOST_IN_ONE_CALL) {
      flush();
    }
    try {
      if (isLarge) {
        putOne(client, name, value, options);
      } else {
        scratch.bytes.put(used, value, value.position(), size);
        names.add(name);
        used += size;
        valueEnds[names.count - 1] = used;
      }
    } catch (SpillwayException failure) {
      note(failure);
    }
  }

  private void flush() {
    try {
      if (names.count != 0) {
        Native.putMany(
            client,
            names.count,
            names.text,
            names.ends,
            scratch.address,
            valueEnds,
            options.level.ordinal(),
            options.flags,
            options.group,
            options.ttlMillis);
      }
    } catch (SpillwayException failure) {
      note(failure);
    }
    names.count = 0;
    used = 0;
  }

  private void note(SpillwayException failure) {
    switch (failure.code()) {
      case INTERRUPTED, TIMED_OUT, NO_STORE -> throw failure; // The rest would wait in vain.
      default -> firstFailure = firstFailure == null ? failure : firstFailure;
    }
  }
}
