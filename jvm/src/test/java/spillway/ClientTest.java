package spillway;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;
import java.nio.file.Path;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import spillway.SpillwayException.Code;

@Timeout(120)
class ClientTest {
  private static final int MIB = 1 << 20;
  private static final Duration FOREVER = ChronoUnit.FOREVER.getDuration();

  private final String store = "java-test-" + ProcessHandle.current().pid();
  private Process coordinator;
  private Client client;

  @BeforeEach
  void serve(@TempDir Path spill) throws Exception {
    coordinator = command("serve", "--memory", "16m", "--spill-dir", spill.toString());
    eventually(this::attaches);
  }

  @AfterEach
  void checkAndStop() throws Exception {
    client.close();
    try {
      assertEquals(0, command("check").waitFor());
    } finally {
      coordinator.destroy();
      coordinator.waitFor();
    }
  }

  private Process command(String... arguments) throws IOException {
    ProcessBuilder builder = new ProcessBuilder(System.getProperty("spillway.command"));
    builder.command().addAll(List.of(arguments));
    builder.environment().put("SPILLWAY_STORE", store);
    return builder
        .redirectErrorStream(true)
        .redirectOutput(ProcessBuilder.Redirect.DISCARD)
        .start();
  }

  private boolean attaches() {
    assertTrue(coordinator.isAlive());
    try {
      client = Client.attach(store);
      return true;
    } catch (SpillwayException notYet) {
      return false;
    }
  }

  private static void eventually(BooleanSupplier condition) throws InterruptedException {
    while (!condition.getAsBoolean()) {
      Thread.sleep(10);
    }
  }

  private static ByteBuffer noise(int size) {
    byte[] bytes = new byte[size];
    new Random(size).nextBytes(bytes);
    return ByteBuffer.wrap(bytes);
  }

  private static String assertFails(Code code, Executable call) {
    SpillwayException failure = assertThrows(SpillwayException.class, call);
    assertEquals(code, failure.code());
    return failure.getMessage();
  }

  @ParameterizedTest
  @EnumSource(names = {"DEFAULT", "MEMORY_ONLY", "DISK_ONLY"})
  void getsWhatWasPutUntilTheViewIsClosed(Level level) {
    for (int size : new int[] {0, 1, 3 * MIB + 1}) {
      String name = "größe 😀 " + size;
      client.put(name, noise(size).asReadOnlyBuffer(), PutOptions.DEFAULT.level(level));
      View view = client.get(name).orElseThrow();
      ByteBuffer bytes = view.buffer();
      assertTrue(bytes.isDirect() && bytes.isReadOnly());
      assertEquals(noise(size), bytes);
      assertEquals(noise(size).position(size / 2), view.buffer(size / 2, size - size / 2));
      assertThrows(ReadOnlyBufferException.class, () -> bytes.put((byte) 1));
      assertThrows(IndexOutOfBoundsException.class, () -> view.buffer(1, size));

      view.close();
      view.close();
      assertThrows(IllegalStateException.class, view::buffer);
      assertThrows(IndexOutOfBoundsException.class, () -> bytes.get(0));
      assertThrows(BufferUnderflowException.class, () -> bytes.clear().get());
      assertTrue(client.remove(name));
      assertFalse(client.remove(name) || client.contains(name) || client.get(name).isPresent());
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"MEMORY_ONLY", "DISK_ONLY"})
  void sliceOfClosedViewStaysMapped(Level level) throws InterruptedException {
    client.put("a", noise(4 * MIB), PutOptions.DEFAULT.level(level));
    ByteBuffer slice;
    try (Client other = Client.attach(store);
        View view = other.get("a").orElseThrow()) {
      slice = view.buffer().slice();
    }
    System.gc();
    Thread.sleep(100);
    assertEquals(noise(4 * MIB), slice);
  }

  @Test
  void bufferKeepsItsBlockPinnedUntilItIsCollected() throws InterruptedException {
    PutOptions inMemory = PutOptions.DEFAULT.level(Level.MEMORY_ONLY);
    client.put("a", noise(10 * MIB), inMemory);
    ByteBuffer bytes = client.get("a").orElseThrow().buffer();
    System.gc();
    assertFails(Code.NO_MEMORY, () -> client.put("b", noise(9 * MIB), inMemory));
    assertEquals(noise(10 * MIB), bytes);
    bytes = null;
    eventually(
        () -> {
          System.gc();
          try {
            client.put("b", noise(9 * MIB), inMemory);
            return true;
          } catch (SpillwayException stillPinned) {
            return false;
          }
        });
  }

  @Test
  void closingWhileOthersCallOnlyThrows() {
    client.put("a", new byte[] {7});
    for (int round = 0; round < 50; round++) {
      Client shared = Client.attach(store);
      Executable reading =
          () -> {
            while (true) {
              try (View view = shared.get("a").orElseThrow()) {
                assertEquals(7, view.buffer().get());
              }
            }
          };
      CompletableFuture.runAsync(shared::close);
      assertThrows(IllegalStateException.class, reading);
      System.gc();
    }
  }

  @Test
  void streamsBlockLargerThanThePool() {
    ByteBuffer whole = noise(20 * MIB + 3);
    try (StreamWriter writer = client.createStream("s", PutOptions.DEFAULT)) {
      writer.write(ByteBuffer.allocateDirect(MIB).put(whole.slice(0, MIB)).flip());
      writer.write(whole.slice(MIB, 19 * MIB + 3));
      assertFalse(client.contains("s"));
      writer.seal();
    }
    assertFalse(client.prefetch("s"));
    StreamReader reader = client.openStream("s").orElseThrow();
    for (ByteBuffer into :
        List.of(ByteBuffer.allocate(21 * MIB), ByteBuffer.allocateDirect(21 * MIB))) {
      reader.seek(5);
      assertEquals(reader.size() - 5, reader.read(into));
      assertEquals(whole.position(5), into.flip());
      assertEquals(-1, reader.read(into.clear()));
    }
    reader.close();
    assertThrows(IllegalStateException.class, reader::position);
  }

  @Test
  void unsealedStreamGivesBackItsName() {
    try (StreamWriter writer = client.createStream("s", PutOptions.DEFAULT)) {
      writer.write(noise(10));
      assertFails(Code.ALREADY_EXISTS, () -> client.put("s", new byte[1]));
    }
    assertTrue(client.openStream("s").isEmpty());
    try (StreamWriter writer = client.createStream("s", PutOptions.DEFAULT)) {
      writer.write(noise(10));
      try (View view = writer.sealToView()) {
        assertEquals(noise(10), view.buffer());
      }
    }
  }

  @Test
  void blocksGoWithTheirGroupLeaseOwnerOrTtl() throws InterruptedException {
    client.expectBlocks("g", 2);
    client.put("a", noise(1), PutOptions.DEFAULT.group("g"));
    client.put("a", noise(2), PutOptions.DEFAULT.group("g").replace());
    assertEquals(1, client.removeGroup("g"));

    client.put("leased", noise(1), PutOptions.DEFAULT.group("job"));
    client.leaseGroup("job", Duration.ofMillis(1));
    client.put("brief", noise(1), PutOptions.DEFAULT.ttl(Duration.ofMillis(1)));
    try (Client owner = Client.attach(store)) {
      owner.put("owned", noise(1), PutOptions.DEFAULT.owned());
      assertTrue(client.contains("owned") && owner.get("missing").isEmpty());
    }
    eventually(() -> List.of("leased", "brief", "owned").stream().noneMatch(client::contains));
  }

  @Test
  void viewsInTurnAndTogetherKeepToTheirOwnBlocks() {
    client.put("a", noise(100), PutOptions.DEFAULT);
    client.put("b", noise(200), PutOptions.DEFAULT);
    View first = client.get("a").orElseThrow();
    final ByteBuffer revoked = first.buffer();
    first.close();
    try (View second = client.get("b").orElseThrow();
        View third = client.get("a").orElseThrow()) {
      final ByteBuffer bytes = second.buffer();
      first.close();
      assertThrows(IllegalStateException.class, first::buffer);
      assertEquals(0, revoked.clear().remaining());
      assertEquals(noise(200), bytes);
      assertEquals(noise(100), third.buffer());
      assertEquals(200, bytes.capacity());
    }
  }

  @Test
  void sliceAloneKeepsItsBlockPinned() throws InterruptedException {
    PutOptions inMemory = PutOptions.DEFAULT.level(Level.MEMORY_ONLY);
    client.put("a", noise(10 * MIB), inMemory);
    client.get("a").orElseThrow().close();
    final ByteBuffer slice = client.get("a").orElseThrow().buffer().slice().duplicate();
    for (int i = 0; i < 3; i++) {
      System.gc();
      Thread.sleep(20);
    }
    assertFails(Code.NO_MEMORY, () -> client.put("b", noise(9 * MIB), inMemory));
    assertEquals(noise(10 * MIB), slice);
  }

  @Test
  void closedClientThatLentBuffersDetachesOnceTheyAreCollected() throws InterruptedException {
    Client owner = Client.attach(store);
    owner.put("owned", noise(1), PutOptions.DEFAULT.owned());
    try (View view = owner.get("owned").orElseThrow()) {
      assertEquals(noise(1), view.buffer());
    }
    owner.close();
    eventually(
        () -> {
          System.gc();
          return !client.contains("owned");
        });
    assertThrows(IllegalStateException.class, () -> owner.get("owned"));
  }

  @Test
  void batchesGoOnPastMissesAndFailures() {
    Map<String, ByteBuffer> values = new LinkedHashMap<>();
    for (int i = 0; i < 700; i++) {
      values.put("größe " + i, noise(i % 100 == 99 ? MIB : i < 400 ? i : 10 * i));
    }
    client.put("größe 5", noise(5), PutOptions.DEFAULT.level(Level.DISK_ONLY));
    assertTrue(
        assertFails(
                Code.ALREADY_EXISTS, () -> client.putMany(values, PutOptions.DEFAULT.group("g")))
            .contains("größe 5"));
    List<String> names = new ArrayList<>(values.keySet());
    names.add(1, "missing");
    assertEquals(0, client.prefetch(names));
    Views views = client.getMany(names);
    for (int i = 0; i < names.size(); i++) {
      assertEquals(values.get(names.get(i)), views.get(i).map(View::buffer).orElse(null));
    }
    views.close();
    assertThrows(IllegalStateException.class, views.get(0).orElseThrow()::buffer);
    assertEquals(400, client.removeMany(names.subList(0, 401)));
    assertEquals(300, client.removeGroup("g"));
    assertTrue(client.getMany(List.of()).isEmpty());
  }

  @Test
  void failedBatchLeavesNoPin() {
    PutOptions inMemory = PutOptions.DEFAULT.level(Level.MEMORY_ONLY);
    client.put("a", noise(10 * MIB), inMemory);
    assertFails(Code.INVALID_ARGUMENT, () -> client.getMany(List.of("a", "", "a")));
    assertFails(Code.INVALID_ARGUMENT, () -> client.removeMany(List.of("")));
    client.put("b", noise(9 * MIB), inMemory);
    assertFalse(client.contains("a"));
  }

  @Test
  void getsWaitForTheirBlocks() {
    Duration brief = Duration.ofMillis(1);
    assertTrue(client.get("a", brief).isEmpty() && client.openStream("a", brief).isEmpty());
    assertFails(Code.INVALID_ARGUMENT, () -> client.get("a", brief.negated()));
    Thread.currentThread().interrupt();
    assertFails(Code.INTERRUPTED, () -> client.get("a", FOREVER));
    assertTrue(Thread.interrupted());

    Executor later = CompletableFuture.delayedExecutor(50, TimeUnit.MILLISECONDS);
    later.execute(() -> client.put("a", noise(1), PutOptions.DEFAULT));
    try (View view = client.get("a", FOREVER).orElseThrow()) {
      assertEquals(noise(1), view.buffer());
    }
    later.execute(() -> client.put("b", noise(2), PutOptions.DEFAULT));
    try (Views all = client.getMany(List.of("b", "a"), FOREVER);
        Views some = client.getMany(List.of("c", "a"), brief)) {
      assertEquals(noise(2), all.get(0).orElseThrow().buffer());
      assertEquals(List.of(false, true), some.stream().map(Optional::isPresent).toList());
    }
  }

  @Test
  void oneOfManyComputesAndAnotherTakesOverIfItThrows() throws Exception {
    AtomicInteger runs = new AtomicInteger();
    Supplier<byte[]> compute =
        () -> {
          if (runs.incrementAndGet() == 1) {
            throw new ArithmeticException("the first fails");
          }
          return noise(1000).array();
        };
    Callable<Boolean> caller =
        () -> {
          try (View view = client.getOrCompute("a", compute)) {
            return view.buffer().equals(noise(1000));
          } catch (ArithmeticException own) {
            return false;
          }
        };
    ExecutorService threads = Executors.newFixedThreadPool(8);
    int served = 0;
    for (Future<Boolean> outcome : threads.invokeAll(Collections.nCopies(8, caller))) {
      served += outcome.get() ? 1 : 0;
    }
    threads.shutdown();
    assertEquals(List.of(2, 7), List.of(runs.get(), served));
  }

  @Test
  void computationMayCallTheStore() {
    Supplier<byte[]> forItself =
        () -> {
          client.getOrCompute("a", () -> new byte[1]).close();
          return new byte[1];
        };
    assertFails(Code.INVALID_ARGUMENT, () -> client.getOrCompute("a", forItself));
    assertThrows(NullPointerException.class, () -> client.getOrCompute("a", () -> null));
    Supplier<ByteBuffer> overtaken =
        () -> {
          client.put("a", noise(2), PutOptions.DEFAULT.replace());
          return noise(3);
        };
    PutOptions onDisk = PutOptions.DEFAULT.level(Level.DISK_ONLY);
    try (View theirs = client.getOrCompute("a", overtaken, PutOptions.DEFAULT, FOREVER);
        View ours = client.getOrCompute("b", () -> noise(MIB), onDisk, FOREVER)) {
      assertEquals(noise(2), theirs.buffer());
      assertEquals(noise(MIB), ours.buffer());
    }
  }

  @Test
  void taskKeepsItsMinimumAndSealsPageToDisk() {
    try (Task task = client.startTask();
        Task other = client.startTask()) {
      other.require(MIB);
      assertEquals(8 * MIB, task.share());
      assertFails(Code.NO_MEMORY, () -> task.require(17 * MIB, FOREVER));
      assertFails(Code.TIMED_OUT, () -> task.require(16 * MIB, Duration.ZERO));
      task.require(12 * MIB);
      Page page = task.allocate(12 * MIB);
      final ByteBuffer bytes = page.buffer().put(noise(MIB));
      PutOptions onDisk = PutOptions.DEFAULT.level(Level.DISK_ONLY);
      assertFails(Code.INVALID_ARGUMENT, () -> page.sealAs("a", 13 * MIB, onDisk));
      page.sealAs("a", MIB, onDisk);
      assertThrows(IndexOutOfBoundsException.class, () -> bytes.put(0, (byte) 1));
      assertEquals(0, task.held());
    }
    try (View view = client.get("a").orElseThrow()) {
      assertEquals(noise(MIB), view.buffer());
    }
  }

  @Test
  void endingTaskTakesBackItsPages() {
    Task task = client.startTask();
    assertEquals(MIB, task.reserveUpTo(MIB));
    Page page = task.allocate(MIB);
    final ByteBuffer bytes = page.buffer().putLong(8, 42);
    assertEquals(42, page.buffer().getLong(8));
    task.release(MIB);
    assertEquals(MIB, task.held());
    assertFails(Code.NO_MEMORY, () -> task.allocate(64 * MIB));

    task.close();
    assertThrows(IndexOutOfBoundsException.class, () -> bytes.putLong(8, 1));
    assertThrows(IllegalStateException.class, page::buffer);
    assertThrows(IllegalStateException.class, task::held);
  }

  @Test
  void interruptEndsWait() {
    try (Task first = client.startTask();
        Task second = client.startTask()) {
      assertEquals(16 * MIB, first.reserveUpTo(16 * MIB));
      Thread.currentThread().interrupt();
      assertFails(Code.INTERRUPTED, () -> second.reserveUpTo(MIB));
      assertTrue(Thread.interrupted());
    }
  }

  @Test
  void badInputNamesItsCause() {
    assertTrue(
        assertFails(Code.NO_STORE, () -> Client.attach("no-such-store")).contains("no-such-store"));
    client.put("名", new byte[1]);
    assertTrue(assertFails(Code.ALREADY_EXISTS, () -> client.put("名", new byte[1])).contains("名"));
    for (String name : List.of("", "x".repeat(256), String.valueOf(Character.MIN_SURROGATE))) {
      assertFails(Code.INVALID_ARGUMENT, () -> client.put(name, new byte[1]));
      assertFails(Code.INVALID_ARGUMENT, () -> client.get(name));
    }
    client.put("x".repeat(255), new byte[1]);
    client.get("x".repeat(255)).orElseThrow().close();
    assertFails(Code.INVALID_ARGUMENT, () -> client.expectBlocks("g", -1));
    assertFails(Code.INVALID_ARGUMENT, () -> PutOptions.DEFAULT.ttl(Duration.ZERO));
    assertFails(Code.INVALID_ARGUMENT, client::flush);
    assertThrows(NullPointerException.class, () -> client.get(null));
  }
}
