package spillway;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/** The C interface, loaded from the jar. Text crosses as UTF-8 bytes. */
final class Native {
  static final int OK = 0;
  static final int TIMED_OUT = 6;
  static final int BLOCK_IN_MEMORY = 1;
  static final long NO_WAIT = Long.MIN_VALUE;

  static {
    try {
      loadLibraries();
    } catch (IOException e) {
      throw new UncheckedIOException(
          "cannot unpack Spillway's native library into java.io.tmpdir", e);
    }
  }

  private Native() {}

  private static void loadLibraries() throws IOException {
    String names;
    try (InputStream list = resource("libraries.txt")) {
      names = new String(list.readAllBytes(), UTF_8);
    }
    Path directory = Files.createTempDirectory("spillway-");
    try {
      for (String name : names.split("\n")) {
        Path file = directory.resolve(name);
        try (InputStream library = resource(name)) {
          Files.copy(library, file);
          System.load(file.toString());
        } finally {
          Files.deleteIfExists(file);
        }
      }
    } finally {
      Files.delete(directory);
    }
  }

  private static InputStream resource(String name) {
    String platform = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
    InputStream stream = Native.class.getResourceAsStream("native/" + platform + "/" + name);
    if (stream == null) {
      throw new UnsatisfiedLinkError(
          "this Spillway jar has no native library for " + platform + "; run ./dev jar there");
    }
    return stream;
  }

  /** Refuses a lone surrogate, which String.getBytes would turn into another name. */
  static byte[] utf8(String text) {
    for (int i = 0; i < text.length(); i++) {
      if (Character.isSurrogate(text.charAt(i))) {
        return strictUtf8(text);
      }
    }
    return text.getBytes(UTF_8);
  }

  private static byte[] strictUtf8(String text) {
    try {
      ByteBuffer encoded = UTF_8.newEncoder().encode(CharBuffer.wrap(text));
      byte[] bytes = new byte[encoded.remaining()];
      encoded.get(bytes);
      return bytes;
    } catch (CharacterCodingException e) {
      throw new SpillwayException(
          SpillwayException.Code.INVALID_ARGUMENT, "a name has half of a surrogate pair");
    }
  }

  /** C would take a negative one for a huge one. */
  static long unsigned(long number, String what) {
    if (number < 0) {
      throw new SpillwayException(
          SpillwayException.Code.INVALID_ARGUMENT,
          what + " must not be negative, and is " + number);
    }
    return number;
  }

  /** To C, 0 is the call's default. */
  static long millis(Duration wait) {
    if (wait.isNegative()) {
      throw new SpillwayException(
          SpillwayException.Code.INVALID_ARGUMENT, "a wait must not be negative, and is " + wait);
    }
    return wait.isZero() ? NO_WAIT : Math.max(1, TimeUnit.MILLISECONDS.convert(wait));
  }

  /** Called from C, which seals and frees the writer that it returns. */
  private static long compute(Supplier<ByteBuffer> compute, long claim) {
    ByteBuffer value = compute.get();
    int size = value.remaining();
    long writer = createFromClaim(claim, size);
    Puts.fillOrFree(writer, value, size);
    return writer;
  }

  /** Called from C. */
  private static void fail(int code, byte[] message) {
    throw new SpillwayException(
        SpillwayException.Code.values()[code - 1], new String(message, UTF_8));
  }

  static native long attach(byte[] store, long timeoutMillis);

  static native void detach(long client);

  static native byte[] storeName(long client);

  static native byte[] storeId(long client);

  static native void flush(long client);

  static native boolean remove(long client, byte[] name);

  /** Returns -1 for a miss. */
  static native int flagsOf(long client, byte[] name);

  static native long removeGroup(long client, byte[] group);

  static native void expectBlocks(long client, byte[] group, long count);

  static native void leaseGroup(long client, byte[] group, long millis);

  static native boolean contains(long client, byte[] name);

  static native void put(
      long client,
      byte[] name,
      long data,
      int size,
      int level,
      int flags,
      byte[] group,
      long ttlMillis);

  /** The values lie end to end at {@code data}. */
  static native void putMany(
      long client,
      int count,
      byte[] names,
      int[] nameEnds,
      long data,
      int[] valueEnds,
      int level,
      int flags,
      byte[] group,
      long ttlMillis);

  /** Returns each name's code, which is OK or that of a miss. */
  static native int[] getMany(
      long client, int count, byte[] names, int[] ends, long waitMillis, long[] views);

  static native int removeMany(long client, int count, byte[] names, int[] ends);

  static native int prefetch(long client, int count, byte[] names, int[] ends);

  /** Returns an empty C view, followed by room for a name. */
  static native long newView();

  static native void freeView(long view);

  /** Returns false for a miss. */
  static native boolean get(long client, long name, int length, long waitMillis, long view);

  static native void getOrCompute(
      long client,
      byte[] name,
      Supplier<ByteBuffer> compute,
      long waitMillis,
      long view,
      int level,
      int flags,
      byte[] group,
      long ttlMillis);

  static native long createFromClaim(long claim, int size);

  /** Does takeCapacity too, unless the buffer is null, which saves a call. */
  static native void releaseView(long view, ByteBuffer slice);

  static native ByteBuffer wrap(long address, int size);

  static native long addressOf(ByteBuffer direct);

  /** Makes it a buffer of the greatest capacity at this address. */
  static native void aim(ByteBuffer direct, long address);

  static native void takeCapacity(ByteBuffer buffer);

  static native long create(
      long client, byte[] name, long size, int level, int flags, byte[] group, long ttlMillis);

  static native long writerData(long writer);

  static native void sealAndFreeWriter(long writer);

  static native void freeWriter(long writer);

  static native long createStream(
      long client, byte[] name, long size, int level, int flags, byte[] group, long ttlMillis);

  static native void write(long stream, ByteBuffer direct, int position, int size);

  static native long written(long stream);

  /** Pins the block too, unless the view is 0. */
  static native void sealStream(long stream, long view);

  static native void freeStream(long stream);

  /** Returns 0 for a miss. */
  static native long openStream(long client, byte[] name, long waitMillis);

  static native int read(long reader, ByteBuffer direct, int position, int size);

  static native void seek(long reader, long position);

  static native long readerPosition(long reader);

  static native long readerSize(long reader);

  static native void freeReader(long reader);

  static native long startTask(long client);

  static native long reserve(long task, long size);

  static native void release(long task, long size);

  static native long share(long task);

  static native void require(long task, long minimum, long waitMillis);

  static native long held(long task);

  static native void freeTask(long task);

  static native long allocate(long task, long size);

  static native long pageData(long page);

  static native void sealPage(
      long page, byte[] name, long size, int level, int flags, byte[] group, long ttlMillis);

  static native void freePage(long page);
}
