package spillway;

import static java.nio.charset.StandardCharsets.UTF_8;
import static spillway.Native.unsigned;
import static spillway.Native.utf8;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.TimeUnit;

/**
 * An attachment to a store, for any number of threads. Each method does what its namesake in C++
 * does, and throws {@link SpillwayException} where that fails. Interrupting a thread ends its wait.
 */
public final class Client implements AutoCloseable {
  private final Handle handle;

  private Client(byte[] store) {
    handle = new Handle("client", Native.attach(store), Native::detach);
  }

  /** Attaches to $SPILLWAY_STORE, else to "default". */
  public static Client attach() {
    return new Client(null);
  }

  /** Attaches to "[USER/]NAME". */
  public static Client attach(String store) {
    return new Client(utf8(store));
  }

  /** Returns "USER/NAME". */
  public String storeName() {
    return new String(handle.call(Native::storeName), UTF_8);
  }

  /** Returns the UUID that tells this store from all others, even of the same name. */
  public String storeId() {
    return new String(handle.call(Native::storeId), UTF_8);
  }

  /** Stores the bytes with the default options. */
  public void put(String name, byte[] value) {
    put(name, ByteBuffer.wrap(value), PutOptions.DEFAULT);
  }

  /** Stores the bytes that remain in the buffer, whose position stays as it is. */
  public void put(String name, ByteBuffer value, PutOptions options) {
    int size = value.remaining();
    long writer =
        handle.call(
            client ->
                Native.create(
                    client,
                    utf8(name),
                    size,
                    options.level.ordinal(),
                    options.flags,
                    options.group,
                    options.ttlMillis));
    try {
      if (size != 0) {
        Native.wrap(Native.writerData(writer), size).put(0, value, value.position(), size);
      }
      Native.sealWriter(writer);
    } finally {
      Native.freeWriter(writer);
    }
  }

  /** Pins the block. One that is on disk and finds no room in the pool is copied. */
  public Optional<View> get(String name) {
    return handle.call(
        client ->
            Optional.ofNullable(Native.get(client, utf8(name)))
                .map(view -> new View(handle, view)));
  }

  /** Returns whether a sealed block has this name. */
  public boolean contains(String name) {
    return flagsOf(name) >= 0;
  }

  /**
   * Starts to bring the block back from disk, if there is room for it.
   *
   * @return whether it is in memory, or on its way there
   */
  public boolean prefetch(String name) {
    int flags = flagsOf(name);
    return flags >= 0
        && ((flags & Native.BLOCK_IN_MEMORY) != 0
            || handle.call(client -> Native.prefetch(client, utf8(name))));
  }

  private int flagsOf(String name) {
    return handle.call(client -> Native.flagsOf(client, utf8(name)));
  }

  /** Begins a block of unknown size. */
  public StreamWriter createStream(String name, PutOptions options) {
    return handle.call(
        client ->
            new StreamWriter(
                handle,
                Native.createStream(
                    client,
                    utf8(name),
                    0,
                    options.level.ordinal(),
                    options.flags,
                    options.group,
                    options.ttlMillis)));
  }

  /** Opens a block to copy it out piece by piece, from memory or from disk. */
  public Optional<StreamReader> openStream(String name) {
    long reader = handle.call(client -> Native.openStream(client, utf8(name)));
    return reader == 0 ? Optional.empty() : Optional.of(new StreamReader(reader));
  }

  /** Returns whether there was such a block. */
  public boolean remove(String name) {
    return handle.call(client -> Native.remove(client, utf8(name)));
  }

  /** Returns how many blocks it removed. */
  public long removeGroup(String group) {
    return handle.call(client -> Native.removeGroup(client, utf8(group)));
  }

  /** Declares how many blocks the group will have, for "fraction cached". */
  public void expectBlocks(String group, long count) {
    handle.run(client -> Native.expectBlocks(client, utf8(group), unsigned(count, "a count")));
  }

  /** Has the store remove the group after this time, unless some client calls this again first. */
  public void leaseGroup(String group, Duration duration) {
    long millis = TimeUnit.MILLISECONDS.convert(duration);
    handle.run(client -> Native.leaseGroup(client, utf8(group), millis));
  }

  /** Returns once all earlier puts and removes in a persistent store would survive a power cut. */
  public void flush() {
    handle.run(Native::flush);
  }

  /** Begins a task, which draws execution memory from the same budget as the blocks. */
  public Task startTask() {
    return handle.call(client -> new Task(handle, Native.startTask(client)));
  }

  /**
   * Detaches, once all that was made from this client is closed too, and the buffers of its views
   * and pages are collected.
   */
  @Override
  public void close() {
    handle.close();
  }
}
