#include "shm/client/fork/fork_pin.hpp"
#include "tests/crash/scenario.hpp"

namespace spillway::testing {
namespace {

const std::string kLongName(200, 'n');

void put_in_new_group(const Client& client, const Arm& arm) {
  must_put(client, "old", 100);
  arm();
  must_put(client, kLongName, 70'000, {.group = "group"});
}

void replace_at_once(const Client& client, const Arm& arm) {
  must_put(client, kLongName, 100);
  arm();
  must_put(client, kLongName, 200, {.group = "group", .replace = true});
}

void put_a_batch(const Client& client, const Arm& arm) {
  must_put(client, "taken", 100);
  const std::vector<std::byte> first = pattern(200, 200);
  const std::vector<std::byte> second = pattern(300, 300);
  arm();
  const auto results =
      client.put_many(std::array<NamedBytes, 3>{{{"a", first}, {"taken", first}, {"b", second}}});
  EXPECT_EQ(results[1].code(), Code::kAlreadyExists);
}

void replace_a_block(const Client& client, const Arm& arm) {
  must_put(client, "a", 100);
  Writer writer = client.create("a", 5000, {.replace = true}).value();
  EXPECT_OK(writer.shrink(200));
  fill_pattern(writer.bytes(), 200);
  arm();
  EXPECT_OK(writer.seal_to_view());
}

void abort_a_draft(const Client& client, const Arm& arm) {
  const Writer writer = client.create(kLongName, 100, {.group = "group"}).value();
  arm();
}

void remove_under_a_view(const Client& client, const Arm& arm) {
  must_put(client, "below", 100);
  must_put(client, "a", 200);
  must_put(client, "above", 300);
  EXPECT_OK(client.remove("below"));
  arm();
  const View view = client.get("a").value();
  EXPECT_OK(client.remove("a"));
}

void remove_a_group(const Client& client, const Arm& arm) {
  must_put(client, "a", 100, {.group = "group"});
  must_put(client, "b", 200, {.group = "group"});
  arm();
  EXPECT_OK(client.expect_blocks("group", 3));
  EXPECT_OK(client.remove_group("group"));
}

void let_a_lease_end(const Client& client, const Arm& arm) {
  must_put(client, "a", 100, {.group = "group"});
  must_put(client, "b", 200, {.group = "group"});
  EXPECT_OK(client.expect_blocks("group", 3));
  arm();
  EXPECT_OK(client.lease_group("group", Timeout(1)));
  EXPECT_TRUE(eventually([&] { return client.report()->groups.empty(); }));
}

// The eviction parks the pinned block, passes the one just read, and drops the third.
void evict_past_a_hold(const Client& client, const Arm& arm) {
  must_put(client, "held", 100);
  const Hold hold = client.hold("held").value();
  must_put(client, "read", 200);
  must_put(client, "cold", kMiB);
  EXPECT_OK(client.get("read"));
  arm();
  EXPECT_OK(client.create("new", kMiB));
}

void fill_the_directory(const Client& client, const Arm& arm) {
  for (std::uint32_t i = 0; i < CrashStore::kMaxBlocks; ++i) must_put(client, std::to_string(i), 0);
  arm();
  must_put(client, "new", 0);
}

void own_and_detach(const Client& client, const Arm& arm) {
  must_put(client, "kept", 100, {.owned = true});
  Writer writer = client.create("disowned", 0, {.owned = true}).value();
  arm();
  EXPECT_OK(writer.seal());
  EXPECT_OK(client.disown("disowned"));
}

void keep_a_minimum(const Client& client, const Arm& arm) {
  must_put(client, "victim", 3 * kScenarioPool / 4);
  Task task = client.start_task().value();
  arm();
  EXPECT_OK(task.require(kScenarioPool / 2));
  EXPECT_OK(task.reserve_up_to(1000));
  EXPECT_OK(task.allocate(100));
  Page page = task.allocate(70'000).value();
  fill_pattern(page.bytes(), 70'000);
  EXPECT_OK(page.seal_as("a", kInMemory));
  EXPECT_OK(task.require(500));
  EXPECT_OK(task.release(1000));
  EXPECT_OK(task.end());
}

void seal_a_page_to_disk(const Client& client, const Arm& arm) {
  must_put(client, "a", 100);
  Task task = client.start_task().value();
  Page page = task.allocate(kMiB + 1).value();
  fill_pattern(page.bytes(), kMiB + 1);
  arm();
  EXPECT_OK(page.seal_as("a", {.level = Level::kDiskOnly, .replace = true}));
  EXPECT_EQ(task.held(), 0);
}

void run_a_task(const Client& client, const Arm& arm) {
  arm();
  Task task = client.start_task().value();
  EXPECT_OK(task.reserve_up_to(1000));
  EXPECT_OK(task.allocate(100));
  EXPECT_OK(task.release(500));
  const Page page = task.allocate(70'000).value();
  EXPECT_OK(task.end());
}

void free_a_pinned_page(const Client& client, const Arm& arm) {
  must_put(client, kLongName, 100);  // The page's row has had a name.
  EXPECT_OK(client.remove(kLongName));
  Task task = client.start_task().value();
  Page page = task.allocate(70'000).value();
  const detail::ForkPin pin = detail::ForkPin::on(page).value();
  arm();
  page = Page();
  EXPECT_EQ(task.held(), 0);
  EXPECT_GE(client.report()->on_heap.in_flight, 70'000);
}

void spill_a_block(const Client& client, const Arm& arm) {
  must_put(client, "a", 1100 * kKiB, {});
  arm();
  EXPECT_OK(client.create("new", kMiB, kInMemory));
}

// The group's only victim is small, and has just been put.
void evict_to_staging(const Client& client, const Arm& arm) {
  for (const char* name : {"first", "second", "third", "fourth"})
    must_put(client, name, 100, {.level = Level::kMemoryOnly, .group = "group"});
  const Writer rest = client.create("rest", kScenarioPool - 4 * kKiB, kInMemory).value();
  must_put(client, "victim", 3000, {});
  arm();
  must_put(client, "new", 2000, {.level = Level::kMemoryOnly, .group = "group"});
  EXPECT_FALSE(client.info("victim")->in_memory);
}

void restore_a_block(const Client& client, const Arm& arm) {
  must_put(client, "a", 1000, {});
  EXPECT_OK(client.create("new", kScenarioPool, kInMemory));
  arm();
  EXPECT_EQ(client.get("a")->size(), 1000);
}

void prefetch_a_block(const Client& client, const Arm& arm) {
  must_put(client, "a", 1000, {});
  EXPECT_OK(client.create("new", kScenarioPool, kInMemory));
  arm();
  EXPECT_OK(client.prefetch(std::vector<std::string>{"a"}));
  EXPECT_EQ(verified_size(client, "a"), 1000);
}

void write_in_frames(const Client& client, const Arm& arm) {
  arm();
  must_put(client, "small", 100, {.level = Level::kDiskOnly});
  must_put(client, "large", kMiB + 1, {.level = Level::kDiskOnly});
  EXPECT_EQ(verified_size(client, "large"), kMiB + 1);
}

void get_a_batch_from_disk(const Client& client, const Arm& arm) {
  must_put(client, "a", 100, {.level = Level::kDiskOnly});
  arm();
  must_put(client, "b", 200, {.level = Level::kDiskOnly});
  const auto views = client.get_many(std::vector<std::string>{"a", "b"});
  EXPECT_TRUE(is_pattern(views[0]->bytes(), 100) && is_pattern(views[1]->bytes(), 200));
}

// The draft leaves no room in the pool.
void stage_blocks(const Client& client, const Arm& arm) {
  const Writer whole_pool = client.create("whole pool", kScenarioPool, kInMemory).value();
  must_put(client, "a", 100, {});
  arm();
  must_put(client, "a", 200, {.replace = true});
  must_put(client, "b", 5000, {});
  EXPECT_TRUE(eventually([&] { return client.report()->disk.pending_writes == 0; }));
}

void discard_a_copy(const Client& client, const Arm& arm) {
  must_put(client, "a", 100, {.level = Level::kDiskOnly});
  arm();
  EXPECT_OK(client.remove("a"));
  must_put(client, "b", 200, {.level = Level::kDiskOnly});  // So that the discard has been taken.
}

// No hole fits, and "b" slides down by a quarter of its size, over its own bytes.
void compact_the_pool(const Client& client, const Arm& arm) {
  const auto gap = [&] { return client.create("gap", 192 * kKiB, {.replace = true}).value(); };
  const Writer fixed = client.create("fixed", 800 * kKiB, kInMemory).value();
  {
    const Writer first = gap();
    must_put(client, "b", 768 * kKiB);
    const Writer second = gap();
    must_put(client, "c", 8000);
  }
  const View view = client.get("c").value();
  arm();
  EXPECT_OK(client.create("new", 360 * kKiB, kInMemory));
}

// No hole fits, and "b" goes to the one that the view cuts off, with a small block behind it.
void clear_a_range(const Client& client, const Arm& arm) {
  {
    const Writer first = client.create("gap", 500 * kKiB).value();
    must_put(client, "small", 100);
    must_put(client, "b", 400 * kKiB);
    must_put(client, "c", 8000);
    const Writer second = client.create("second gap", 450 * kKiB).value();
    must_put(client, "d", 450 * kKiB);
  }
  const View view = client.get("c").value();
  arm();
  EXPECT_OK(client.create("new", 800 * kKiB, kInMemory));
}

// The stream outgrows its extent, and "above" is in its way.
void grow_a_stream(const Client& client, const Arm& arm, std::uint64_t above) {
  const std::vector<std::byte> bytes = pattern(600 * kKiB, 600 * kKiB);
  StreamWriter stream = client.create_stream("stream", kInMemory, 512 * kKiB).value();
  must_put(client, "above", above);
  EXPECT_OK(stream.write(std::span(bytes).first(512 * kKiB)));
  arm();
  EXPECT_OK(stream.write(std::span(bytes).subspan(512 * kKiB)));
  EXPECT_OK(stream.seal());
}

void relocate_a_stream(const Client& client, const Arm& arm) { grow_a_stream(client, arm, 100); }
void slide_above_a_stream(const Client& client, const Arm& arm) {
  grow_a_stream(client, arm, kMiB);
}

void reap_a_worker(const Client& client, const Arm& arm) {
  must_put(client, "viewed", 100);
  const Latch ready;
  Child doomed([&] {
    const View view = client.get("viewed").value();
    EXPECT_OK(client.remove("viewed"));
    must_put(client, "owned", 0, {.owned = true});
    const Writer writer = client.create("draft", 100).value();
    Task task = client.start_task().value();
    const Page page = task.allocate(100).value();
    ready.post();
    sleep_until_killed();
  });
  ASSERT_TRUE(ready.wait());
  arm();
  doomed.kill();
  EXPECT_TRUE(eventually([&] { return client.report()->workers.size() == 2; }));
}

std::uint64_t drops(const StoreReport& report) { return report.counters.drops; }
std::uint64_t spills(const StoreReport& report) { return report.disk.spilled_blocks; }
std::uint64_t restores(const StoreReport& report) { return report.disk.restored_blocks; }
std::uint64_t moves(const StoreReport& report) { return report.counters.compacted_bytes; }
std::uint64_t slides(const StoreReport& report) { return report.counters.compactions; }
std::uint64_t reapings(const StoreReport& report) { return report.counters.reaped_workers; }

std::vector<Scenario> all_scenarios() {
  using enum Victim;
  const std::vector<Change> spilled{{"a", 1100 * kKiB, 1100 * kKiB}};
  const std::vector<Change> restored{{"a", 1000, 1000}};
  const std::vector<Change> framed{{"small", kAbsent, 100}, {"large", kAbsent, kMiB + 1}};
  const std::vector<Change> staged{{"a", 100, 200}, {"b", kAbsent, 5000}};
  const std::vector<Change> discarded{{"a", 100, kAbsent}, {"b", kAbsent, 200}};
  const std::vector<Change> relocated{{"stream", kAbsent, 600 * kKiB}, {"above", 100, 100}};
  const std::vector<Change> batched{{"a", 100, 100}, {"b", kAbsent, 200}};
  const Change evicted{"cold", kMiB, kAbsent};
  return {
      {"Put", kWorker, put_in_new_group, {{"old", 100, 100}, {kLongName, kAbsent, 70'000}}},
      {"EvictToStaging",
       kWorker,
       evict_to_staging,
       {{"victim", 3000, 3000}, {"new", kAbsent, 2000}}},
      {"Replace", kWorker, replace_a_block, {{"a", 100, 200}}},
      {"ReplaceAtOnce", kWorker, replace_at_once, {{kLongName, 100, 200}}},
      {"PutMany",
       kWorker,
       put_a_batch,
       {{"a", kAbsent, 200}, {"taken", 100, 100}, {"b", kAbsent, 300}}},
      {"Abort", kWorker, abort_a_draft, {{kLongName, kAbsent, kAbsent}}},
      {"Remove", kWorker, remove_under_a_view, {{"a", 200, kAbsent}, {"above", 300, 300}}},
      {"RemoveGroup", kWorker, remove_a_group, {{"a", 100, kAbsent}, {"b", 200, kAbsent}}},
      {"Drop",
       kWorker,
       evict_past_a_hold,
       {{"held", 100, 100}, {"read", 200, 200}, evicted},
       drops},
      {"DropForAnEntry", kWorker, fill_the_directory, {{"0", 0, kAbsent}, {"1", 0, 0}}, drops},
      {"Own",
       kWorker,
       own_and_detach,
       {{"kept", kAbsent, kAbsent}, {"disowned", kAbsent, kAbsent}}},
      {"Task", kWorker, run_a_task, {}},
      {"Minimum",
       kWorker,
       keep_a_minimum,
       {{"victim", 3 * kScenarioPool / 4, kAbsent}, {"a", kAbsent, 70'000}}},
      {"PageToDisk", kWorker, seal_a_page_to_disk, {{"a", 100, kMiB + 1}}},
      {"FreeingAPinnedPage", kWorker, free_a_pinned_page, {}},
      {"Evict", kWorker, spill_a_block, spilled, spills},
      {"Promote", kWorker, restore_a_block, restored, restores},
      {"Prefetch", kWorker, prefetch_a_block, restored, restores},
      {"DiskOnly", kWorker, write_in_frames, framed, spills},
      {"GetMany", kWorker, get_a_batch_from_disk, batched, restores},
      {"Stage", kWorker, stage_blocks, staged},
      {"RemoveFromDisk", kWorker, discard_a_copy, discarded},
      {"Grow", kWorker, relocate_a_stream, relocated, moves},

      {"Spill", kCoordinator, spill_a_block, spilled, spills},
      {"Frames", kCoordinator, write_in_frames, framed, spills},
      {"PageToDisk", kCoordinator, seal_a_page_to_disk, {{"a", 100, kMiB + 1}}},
      {"Stage", kCoordinator, stage_blocks, staged, spills},
      {"Discard", kCoordinator, discard_a_copy, discarded},
      {"Lapse", kCoordinator, let_a_lease_end, {{"a", 100, kAbsent}, {"b", 200, kAbsent}}},
      {"SlideDown", kCoordinator, compact_the_pool, {{"b", 0, 768 * kKiB}, {"c", 0, 8000}}, slides},
      {"SlideUp", kCoordinator, slide_above_a_stream, {relocated[0], {"above", 0, kMiB}}, slides},
      {"MoveAway",
       kCoordinator,
       clear_a_range,
       {{"small", 0, 100}, {"b", 0, 400 * kKiB}, {"d", 0, 450 * kKiB}},
       slides},
      {"Relocate", kCoordinator, relocate_a_stream, relocated, moves},
      {"Reap",
       kCoordinator,
       reap_a_worker,
       {{"viewed", 0, kAbsent}, {"owned", 0, kAbsent}},
       reapings},
  };
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Of, DeathAtEveryPoint, ::testing::ValuesIn(all_scenarios()),
                         scenario_label);

}  // namespace spillway::testing
