package spillway;

import static java.nio.charset.StandardCharsets.UTF_8;
import static spillway.Native.unsigned;
import static spillway.Native.utf8;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * An attachment to a store, for any number of threads. Each method does what its namesake in C++
 * does, and throws {@link SpillwayException} where that fails. Interrupting a thread ends its wait.
 */
public final class Client implements AutoCloseable {
  private final Handle handle;
  private final NativeView.Source nativeViews;

  private Client(byte[] store, long timeoutMillis) {
    handle = new Handle("client", Native.attach(store, timeoutMillis), Native::detach);
    nativeViews = new NativeView.Source(handle, new Recycler<>());
  }

  /** Attaches to $SPILLWAY_STORE, else to "default". */
  public static Client attach() {
    return new Client(null, 0);
  }

  /** Attaches to "[USER/]NAME". */
  public static Client attach(String store) {
    return new Client(utf8(store), 0);
  }

  /** The same, with how long a call may wait without progress. That is otherwise 30 s. */
  public static Client attach(String store, Duration timeout) {
    return new Client(utf8(store), Native.millis(timeout));
  }

  /** The same, for $SPILLWAY_STORE, else for "default". */
  public static Client attach(Duration timeout) {
    return new Client(null, Native.millis(timeout));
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
    long client = handle.enter();
    try {
      Puts.putOne(client, name, value, options);
    } finally {
      handle.release();
    }
  }

  /**
   * Puts each value under its name, in the map's order. It is not atomic. One that fails does not
   * stop the others, unless it was interrupted or timed out, and the first failure is thrown.
   */
  public void putMany(Map<String, ByteBuffer> values, PutOptions options) {
    handle.run(client -> Puts.putMany(client, values, options));
  }

  /** Pins the block. One that is on disk and finds no room in the pool is copied. */
  public Optional<View> get(String name) {
    return get(name, Native.NO_WAIT);
  }

  /** The same, but it is a miss only if nobody seals the block within this time. */
  public Optional<View> get(String name, Duration wait) {
    try {
      return get(name, Native.millis(wait));
    } catch (SpillwayException failure) {
      return afterWait(failure, name, this::get);
    }
  }

  private Optional<View> get(String name, long waitMillis) {
    long client = handle.address();
    NativeView nativeView = nativeViews.take();
    boolean found = false;
    try {
      found = nativeView.get(client, name, waitMillis);
    } finally {
      if (!found) {
        nativeView.giveBack();
      }
    }
    return found ? Optional.of(new View(nativeView)) : Optional.empty();
  }

  /** A timeout is a miss, unless the block is there: it came late, or the store stands still. */
  private <T> Optional<T> afterWait(
      SpillwayException failure, String name, Function<String, Optional<T>> atOnce) {
    if (failure.code() != SpillwayException.Code.TIMED_OUT) {
      throw failure;
    }
    return contains(name) ? atOnce.apply(name) : Optional.empty();
  }

  /** Pins the blocks, reading all that are on disk at once. If it throws, it has pinned none. */
  public Views getMany(List<String> names) {
    return getMany(names, Duration.ZERO);
  }

  /** The same, with one wait for all the blocks to be sealed. */
  public Views getMany(List<String> names, Duration wait) {
    return handle.call(client -> getMany(client, List.copyOf(names), Native.millis(wait)));
  }

  private Views getMany(long client, List<String> names, long waitMillis) {
    Names packed = Names.of(names);
    NativeView[] taken = new NativeView[packed.count];
    long[] addresses = new long[taken.length];
    View[] views = new View[taken.length];
    int next = 0;
    try {
      for (int i = 0; i < taken.length; i++) {
        taken[i] = nativeViews.take();
        addresses[i] = taken[i].address;
      }
      int[] codes =
          Native.getMany(client, packed.count, packed.text, packed.ends, waitMillis, addresses);
      while (next < taken.length) {
        int i = next++;
        if (codes[i] == Native.OK) {
          views[i] = new View(taken[i]);
          continue;
        }
        taken[i].giveBack();
        if (codes[i] == Native.TIMED_OUT && contains(names.get(i))) { // As in afterWait.
          views[i] = get(names.get(i)).orElse(null);
        }
      }
      return new Views(views);
    } catch (RuntimeException | Error failure) {
      new Views(views).close();
      for (; next < taken.length && taken[next] != null; next++) {
        taken[next].release(null);
      }
      throw failure;
    }
  }

  /** As the other form, with the default options, and waiting for as long as it takes. */
  public View getOrCompute(String name, Supplier<byte[]> compute) {
    return getOrCompute(
        name,
        () -> ByteBuffer.wrap(compute.get()),
        PutOptions.DEFAULT,
        ChronoUnit.FOREVER.getDuration());
  }

  /**
   * Gets the block or, in exactly one of the threads and processes that miss, stores the bytes that
   * remain in what {@code compute} returns. The others wait, or fail with TIMED_OUT. If that one
   * throws or dies, another takes over.
   */
  public View getOrCompute(
      String name, Supplier<ByteBuffer> compute, PutOptions options, Duration wait) {
    Objects.requireNonNull(compute);
    byte[] text = utf8(name);
    long waitMillis = Native.millis(wait);
    long client = handle.address();
    return nativeViews.view(
        view ->
            Native.getOrCompute(
                client,
                text,
                compute,
                waitMillis,
                view,
                options.level.ordinal(),
                options.flags,
                options.group,
                options.ttlMillis));
  }

  /** Returns whether a sealed block has this name. */
  public boolean contains(String name) {
    return handle.call(client -> Native.contains(client, utf8(name)));
  }

  /**
   * Starts to bring the block back from disk, if there is room for it.
   *
   * @return whether it is in memory, or on its way there
   */
  public boolean prefetch(String name) {
    int flags = handle.call(client -> Native.flagsOf(client, utf8(name)));
    return flags >= 0 && ((flags & Native.BLOCK_IN_MEMORY) != 0 || prefetch(List.of(name)) != 0);
  }

  /** Starts to bring back as many of these as there is room for, and returns how many. */
  public int prefetch(Collection<String> names) {
    Names packed = Names.of(names);
    return handle.call(client -> Native.prefetch(client, packed.count, packed.text, packed.ends));
  }

  /** Begins a block of unknown size. */
  public StreamWriter createStream(String name, PutOptions options) {
    return handle.call(
        client ->
            new StreamWriter(
                nativeViews,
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
    return openStream(name, Native.NO_WAIT);
  }

  /** The same, but it is a miss only if nobody seals the block within this time. */
  public Optional<StreamReader> openStream(String name, Duration wait) {
    try {
      return openStream(name, Native.millis(wait));
    } catch (SpillwayException failure) {
      return afterWait(failure, name, this::openStream);
    }
  }

  private Optional<StreamReader> openStream(String name, long waitMillis) {
    long reader = handle.call(client -> Native.openStream(client, utf8(name), waitMillis));
    return reader == 0 ? Optional.empty() : Optional.of(new StreamReader(reader));
  }

  /** Returns whether there was such a block. */
  public boolean remove(String name) {
    return handle.call(client -> Native.remove(client, utf8(name)));
  }

  /** Returns how many of these blocks there were. */
  public int removeMany(Collection<String> names) {
    Names packed = Names.of(names);
    return handle.call(client -> Native.removeMany(client, packed.count, packed.text, packed.ends));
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
    nativeViews.close();
  }
}
