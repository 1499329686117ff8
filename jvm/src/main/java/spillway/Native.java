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

/** The C interface, loaded from the jar. Text crosses as UTF-8 bytes. */
final class Native {
  static final int BLOCK_IN_MEMORY = 1;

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

  /** Called from C. */
  private static void fail(int code, byte[] message) {
    throw new SpillwayException(
        SpillwayException.Code.values()[code - 1], new String(message, UTF_8));
  }

  static native long attach(byte[] store);

  static native void detach(long client);

  static native byte[] storeName(long client);

  static native byte[] storeId(long client);

  static native void flush(long client);

  static native boolean remove(long client, byte[] name);

  /** Returns -1 for a miss. */
  static native int flagsOf(long client, byte[] name);

  static native boolean prefetch(long client, byte[] name);

  static native long removeGroup(long client, byte[] group);

  static native void expectBlocks(long client, byte[] group, long count);

  static native void leaseGroup(long client, byte[] group, long millis);

  /** Returns the view's handle, address and size, and 1 if it is shared; or null for a miss. */
  static native long[] get(long client, byte[] name);

  static native void releaseView(long view);

  static native ByteBuffer wrap(long address, int size);

  /** Leaves the buffer with no capacity. */
  static native void revoke(ByteBuffer buffer);

  static native long create(
      long client, byte[] name, long size, int level, int flags, byte[] group, long ttlMillis);

  static native long writerData(long writer);

  static native void sealWriter(long writer);

  static native void freeWriter(long writer);

  static native long createStream(
      long client, byte[] name, long size, int level, int flags, byte[] group, long ttlMillis);

  static native void write(long stream, ByteBuffer direct, int position, int size);

  static native long written(long stream);

  static native void sealStream(long stream);

  static native long[] sealStreamToView(long stream);

  static native void freeStream(long stream);

  /** Returns 0 for a miss. */
  static native long openStream(long client, byte[] name);

  static native int read(long reader, ByteBuffer direct, int position, int size);

  static native void seek(long reader, long position);

  static native long readerPosition(long reader);

  static native long readerSize(long reader);

  static native void freeReader(long reader);

  static native long startTask(long client);

  static native long reserve(long task, long size);

  static native void release(long task, long size);

  static native long held(long task);

  static native void freeTask(long task);

  static native long allocate(long task, long size);

  static native long pageData(long page);

  static native void freePage(long page);
}
