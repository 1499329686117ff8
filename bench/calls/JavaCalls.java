import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.IntConsumer;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import spillway.Client;
import spillway.Level;
import spillway.Page;
import spillway.PutOptions;
import spillway.SpillwayException;
import spillway.StreamReader;
import spillway.StreamWriter;
import spillway.Task;
import spillway.View;
import spillway.Views;

/** Times each call of the Java client, with the rounds and the rows of timing.hpp. */
public final class JavaCalls {
  private record Value(String label, int bytes, int count) {
    Value only(int calls) {
      return new Value(label, bytes, Math.min(count, calls));
    }
  }

  private record Around(IntConsumer before, IntConsumer after) {}

  private static final int MOST_CALLS = 256;
  private static final int FEW = 4;
  private static final Value NO_VALUE = new Value("", 0, MOST_CALLS);
  private static final Value SMALL = new Value("1 KiB", 1024, MOST_CALLS);
  private static final Value LARGE = new Value("4 MiB", 4 << 20, 4);
  private static final IntConsumer NOTHING = i -> {};
  private static final Around ALONE = new Around(NOTHING, NOTHING);
  private static final String GROUP = "calls";
  private static final Duration WAIT = Duration.ofSeconds(1);

  private final String store;
  private final long blocks;
  private final Client client;
  private final String[] names =
      IntStream.range(0, MOST_CALLS).mapToObj(i -> "calls/" + i).toArray(String[]::new);
  private final double[] singles = new double[1 << 22];
  private boolean warmingUp;
  private Value value = SMALL;
  private byte[] bytes = new byte[SMALL.bytes];
  private long sink; // So that the compiler keeps the calls.

  private JavaCalls(String store, long blocks, Client client) {
    this.store = store;
    this.blocks = blocks;
    this.client = client;
  }

  /** Takes {@code --store NAME --blocks N}. */
  public static void main(String[] arguments) {
    List<String> given = List.of(arguments);
    if (given.size() != 4
        || given.indexOf("--store") % 2 != 0
        || given.indexOf("--blocks") % 2 != 0) {
      System.err.println("arguments: --store NAME --blocks N");
      System.exit(1);
    }
    String store = given.get(given.indexOf("--store") + 1);
    long blocks = Long.parseLong(given.get(given.indexOf("--blocks") + 1));
    try (Client client = Client.attach(store)) {
      JavaCalls calls = new JavaCalls(store, blocks, client);
      // The compiler first sees every call, as a long program's has, and so is at rest afterwards.
      calls.warmingUp = true;
      calls.run();
      calls.warmingUp = false;
      calls.run();
    }
  }

  private void run() {
    for (Value each : List.of(SMALL, LARGE)) {
      value = each;
      bytes = new byte[each.bytes];
      if (each == SMALL) {
        timeLooking();
        timeGroups();
        timeTasks();
      }
      timePuts();
      timeGets();
      timeStreams();
      timePages();
    }
  }

  private void timeLooking() {
    Client[] clients = new Client[FEW];
    IntConsumer attach = i -> clients[i] = Client.attach(store);
    IntConsumer close = i -> clients[i].close();
    time("attach", "attach", NO_VALUE.only(FEW), attach, after(close));
    time("close", "~Client", NO_VALUE.only(FEW), close, before(attach));
    time("storeName", "store", NO_VALUE, i -> sink += client.storeName().length(), ALONE);
    time("storeId", "store_id", NO_VALUE, i -> sink += client.storeId().length(), ALONE);
    if (isPersistent()) {
      time("flush", "flush", NO_VALUE.only(1), i -> client.flush(), ALONE);
    }
    String[] drawn = new String[MOST_CALLS];
    SplittableRandom random = new SplittableRandom();
    IntConsumer draw = i -> drawn[i] = "fill/" + random.nextLong(blocks);
    IntConsumer contains = i -> sink += client.contains(names[i]) ? 1 : 0;
    time(
        "get (miss)",
        "get (miss)",
        NO_VALUE,
        i -> client.get(names[i]).ifPresent(this::read),
        ALONE);
    time("get (any block)", "get (any block)", NO_VALUE, i -> get(drawn[i]), before(draw));
    time("contains (miss)", "contains (miss)", NO_VALUE, contains, ALONE);
    final List<String> batch = batch();
    putAll();
    time("contains", "contains", NO_VALUE, contains, ALONE);
    time("prefetch (one)", "prefetch", NO_VALUE, i -> client.prefetch(names[i]), ALONE);
    timeBatch("prefetch", "prefetch", NO_VALUE, () -> client.prefetch(batch), ALONE);
    client.removeMany(batch);
  }

  private boolean isPersistent() {
    try {
      client.flush();
      return true;
    } catch (SpillwayException scratch) {
      return false;
    }
  }

  private void timeGroups() {
    IntConsumer put = putWith(PutOptions.DEFAULT.group(GROUP));
    timeBatch(
        "removeGroup", "remove_group", NO_VALUE, () -> client.removeGroup(GROUP), before(put));
    time("expectBlocks", "expect_blocks", NO_VALUE, i -> client.expectBlocks(GROUP, i + 1), ALONE);
    client.expectBlocks(GROUP, 0);
    Duration lease = Duration.ofMillis(100);
    time(
        "leaseGroup",
        "lease_group",
        NO_VALUE,
        i -> client.leaseGroup("calls-leased", lease),
        ALONE);
  }

  private void timePuts() {
    final List<String> batch = batch();
    time("put", "put", value, this::put, after(this::remove));
    time("remove", "remove", value, this::remove, before(this::put));
    time("put (replace)", "put (replace)", value, putWith(PutOptions.DEFAULT.replace()), ALONE);
    client.removeMany(batch);
    Map<String, ByteBuffer> values = new LinkedHashMap<>();
    batch.forEach(name -> values.put(name, ByteBuffer.wrap(bytes)));
    timeBatch(
        "putMany",
        "put_many",
        value,
        () -> client.putMany(values, PutOptions.DEFAULT),
        after(this::remove));
    timeBatch(
        "removeMany", "remove_many", value, () -> client.removeMany(batch), before(this::put));
  }

  private void timeGets() {
    Supplier<byte[]> compute = () -> bytes;
    IntConsumer getOrCompute = i -> read(client.getOrCompute(names[i], compute));
    time("getOrCompute (miss)", "get_or_compute (miss)", value, getOrCompute, after(this::remove));
    final List<String> batch = batch();
    putAll();
    time("get", "get", value, i -> get(names[i]), ALONE);
    time(
        "get (with a wait)",
        "get",
        value,
        i -> read(client.get(names[i], WAIT).orElseThrow()),
        ALONE);
    timeBatch("getMany", "get_many", value, () -> getMany(batch), ALONE);
    time("getOrCompute", "get_or_compute", value, getOrCompute, ALONE);
    timeReaders();
    client.removeMany(batch);
  }

  private void timeReaders() {
    StreamReader[] readers = new StreamReader[MOST_CALLS];
    IntConsumer open = i -> readers[i] = client.openStream(names[i]).orElseThrow();
    IntConsumer close = i -> readers[i].close();
    Around opened = new Around(open, close);
    time("openStream", "open_stream", value, open, after(close));
    time(
        "StreamReader.read",
        "StreamReader::read",
        value,
        i -> readers[i].read(ByteBuffer.wrap(bytes)),
        opened);
    if (value == SMALL) {
      time("StreamReader.seek", "StreamReader::seek", NO_VALUE, i -> readers[i].seek(i), opened);
      time(
          "StreamReader.position",
          "StreamReader::position",
          NO_VALUE,
          i -> sink += readers[i].position(),
          opened);
      time(
          "StreamReader.size",
          "StreamReader::size",
          NO_VALUE,
          i -> sink += readers[i].size(),
          opened);
      time("StreamReader.close", "StreamReader::~StreamReader", NO_VALUE, close, before(open));
    }
  }

  private void timeStreams() {
    StreamWriter[] streams = new StreamWriter[FEW];
    IntConsumer create = i -> streams[i] = client.createStream(names[i], PutOptions.DEFAULT);
    IntConsumer write = i -> streams[i].write(ByteBuffer.wrap(bytes));
    IntConsumer close = i -> streams[i].close();
    Around sealed = new Around(create.andThen(write), close.andThen(this::remove));
    Value few = value.only(FEW);
    time("StreamWriter.write", "StreamWriter::write", few, write, new Around(create, close));
    time("StreamWriter.seal", "StreamWriter::seal", few, i -> streams[i].seal(), sealed);
    time(
        "StreamWriter.sealToView",
        "StreamWriter::seal_to_view",
        few,
        i -> read(streams[i].sealToView()),
        sealed);
    if (value == SMALL) {
      time("createStream", "create_stream", NO_VALUE.only(FEW), create, after(close));
      time(
          "StreamWriter.close",
          "StreamWriter::~StreamWriter",
          NO_VALUE.only(FEW),
          close,
          before(create));
      create.accept(0);
      time(
          "StreamWriter.size",
          "StreamWriter::size",
          NO_VALUE,
          i -> sink += streams[0].size(),
          ALONE);
      close.accept(0);
    }
  }

  private void timeTasks() {
    Task[] tasks = new Task[MOST_CALLS];
    IntConsumer start = i -> tasks[i] = client.startTask();
    IntConsumer close = i -> tasks[i].close();
    time("startTask", "start_task", NO_VALUE, start, after(close));
    time("Task.close", "Task::~Task", NO_VALUE, close, before(start));
    try (Task task = client.startTask()) {
      time("Task.held", "Task::held", NO_VALUE, i -> sink += task.held(), ALONE);
      time("Task.share", "Task::share", NO_VALUE, i -> sink += task.share(), ALONE);
    }
  }

  private void timePages() {
    int size = value.bytes;
    try (Task task = client.startTask()) {
      IntConsumer reserve = i -> task.reserveUpTo(size);
      IntConsumer release = i -> task.release(size);
      time("Task.reserveUpTo", "Task::reserve_up_to", value, reserve, after(release));
      time("Task.release", "Task::release", value, release, before(reserve));
      time(
          "Task.require",
          "Task::require",
          value,
          i -> task.require((i + 1L) * size),
          after(i -> task.require(0)));
      Page[] pages = new Page[MOST_CALLS];
      IntConsumer allocate = i -> pages[i] = task.allocate(size);
      IntConsumer close = i -> pages[i].close();
      Around sealed = new Around(allocate, this::remove);
      final PutOptions onDisk = PutOptions.DEFAULT.level(Level.DISK_ONLY);
      time("Task.allocate", "Task::allocate", value, allocate, after(close));
      time("Page.close", "Page::~Page", value, close, before(allocate));
      time(
          "Page.sealAs",
          "Page::seal_as",
          value,
          i -> pages[i].sealAs(names[i], size, PutOptions.DEFAULT),
          sealed);
      time(
          "Page.sealAs (to disk)",
          "Page::seal_as (to disk)",
          value.only(FEW),
          i -> pages[i].sealAs(names[i], size, onDisk),
          sealed);
      if (value == SMALL) {
        time(
            "Page.buffer",
            "Page::bytes",
            NO_VALUE,
            i -> sink += pages[i].buffer().capacity(),
            new Around(allocate, close));
      }
    }
  }

  private List<String> batch() {
    return List.of(Arrays.copyOf(names, value.count));
  }

  private void put(int i) {
    client.put(names[i], bytes);
  }

  private IntConsumer putWith(PutOptions options) {
    return i -> client.put(names[i], ByteBuffer.wrap(bytes), options);
  }

  private void putAll() {
    IntStream.range(0, value.count).forEach(this::put);
  }

  private void remove(int i) {
    if (!client.remove(names[i])) {
      throw new IllegalStateException(names[i] + " has gone");
    }
  }

  private void get(String name) {
    read(client.get(name).orElseThrow());
  }

  private void getMany(List<String> batch) {
    try (Views views = client.getMany(batch)) {
      views.forEach(view -> sink += view.orElseThrow().buffer().capacity());
    }
  }

  /** A view is of no use without its buffer, so every get's time includes that, and the close. */
  private void read(View view) {
    try (view) {
      sink += view.buffer().capacity();
    }
  }

  private static Around before(IntConsumer step) {
    return new Around(step, NOTHING);
  }

  private static Around after(IntConsumer step) {
    return new Around(NOTHING, step);
  }

  private void time(String call, String beneath, Value of, IntConsumer work, Around around) {
    measure(call, beneath, of, of.count, work, around);
  }

  /** One call works on all of a round's blocks, and the figures are for each block. */
  private void timeBatch(String call, String beneath, Value of, Runnable work, Around around) {
    measure(call, beneath, of, 1, i -> work.run(), around);
  }

  private void measure(
      String call, String beneath, Value of, int calls, IntConsumer work, Around around) {
    long warm = System.nanoTime() + 60_000_000;
    do {
      round(of, around, () -> timeWhole(calls, work));
      round(of, around, () -> timeEach(calls, work, 0));
    } while (System.nanoTime() < warm);
    if (warmingUp) {
      return;
    }
    long total = 0;
    int count = 0;
    long end = System.nanoTime() + 100_000_000;
    do {
      int first = count;
      total += round(of, around, () -> timeWhole(calls, work));
      count += round(of, around, () -> timeEach(calls, work, first));
    } while (System.nanoTime() < end && count + calls <= singles.length);
    Arrays.sort(singles, 0, count);
    double perItem = (double) calls / of.count;
    System.out.printf(
        Locale.ROOT,
        "{\"interface\": \"Java\", \"call\": \"%s\", \"value\": \"%s\", \"ns\": %.1f,"
            + " \"p99_ns\": %.1f, \"beneath\": \"%s\", \"bytes\": %d}%n",
        call,
        of.label,
        perItem * total / count,
        perItem * singles[count * 99 / 100],
        beneath,
        of.bytes);
  }

  private static long round(Value of, Around around, Supplier<Long> body) {
    IntStream.range(0, of.count).forEach(around.before);
    long result = body.get();
    IntStream.range(0, of.count).forEach(around.after);
    return result;
  }

  /** Returns the time. */
  private static long timeWhole(int calls, IntConsumer work) {
    long start = System.nanoTime();
    for (int i = 0; i < calls; i++) {
      work.accept(i);
    }
    return System.nanoTime() - start;
  }

  /** Returns how many times it has recorded, from {@code first} on. */
  private long timeEach(int calls, IntConsumer work, int first) {
    for (int i = 0; i < calls; i++) {
      long start = System.nanoTime();
      work.accept(i);
      singles[first + i] = System.nanoTime() - start;
    }
    return calls;
  }
}
