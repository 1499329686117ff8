#include <sys/resource.h>

#include <cstring>
#include <fstream>

#include "shm/coordinator/coordinator.hpp"
#include "shm/segment/memory/backing.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

void with_small_shm(const std::function<void()>& body) {
  with_private_mounts([&] {
    mount_tmpfs("/dev/shm", 64 * kMiB);
    body();
  });
}

TEST(SmallShm, ARefusalNamesBothSizesAndTheSuggestedOneLeavesRoomForOthers) {
  with_small_shm([] {
    const ScratchDirectory spill;
    StoreConfig config = plain_pool(256 * kMiB);
    config.store = "large";
    config.spill_directories = {spill.path()};
    const std::string needed = format_size(coordinator::plan_store(config)->up_front_bytes);
    const auto refused = coordinator::Coordinator::start(config);
    ASSERT_TRUE(fails_with(refused, Code::kNoSpace, {needed, "64.0 MiB", "--shm-size="}));

    const std::string advice = refused.message();
    mount_tmpfs("/dev/shm", std::stoull(advice.substr(advice.rfind('=') + 1)) * kMiB);
    const TestStore store(config);
    EXPECT_GE(segment::shm_free_bytes(), 64 * kMiB);
  });
}

TEST(SmallShm, EveryByteOfBothPoolsCanBeWrittenAfterOthersHaveTakenTheRest) {
  with_small_shm([] {
    StoreConfig config = plain_pool(16 * kMiB);
    config.memory->off_heap = 8 * kMiB;
    TestStore store(config);
    fill_volume("/dev/shm");

    const Client client = store.attach();
    const auto mapped = map_segment(store.name());
    for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap})
      std::memset(mapped->writable(mapped->mapped_arena(pool).offset), 1,
                  mapped->mapped_arena(pool).size);
    const Series on_heap{"on", 10, 4 * kMiB};
    const Series off_heap{"off", 5, 4 * kMiB};
    const Series streamed{"disk", 2, 6 * kMiB};
    ASSERT_OK(on_heap.put(client));
    ASSERT_OK(off_heap.put(client, {.level = Level::kOffHeap}));
    ASSERT_OK(streamed.put(client, kOnDisk));

    store.kill_coordinator();
    store.start_coordinator();
    for (const Series& series : {on_heap, off_heap, streamed})
      EXPECT_TRUE(series.read_back(client));
  });
}

Status first_failure(const std::function<Status(int)>& step) {
  for (int i = 0;; ++i) {
    if (Status status = step(i); !status) return status;
  }
}

TEST(SmallShm, ATableThatCannotGrowIsAnErrorAndGrowsOnceThereIsRoom) {
  with_small_shm([] {
    const TestStore store(16 * kMiB);
    const Client client = store.attach();
    ASSERT_OK(client.put("read", "by all"));
    const std::string ballast = fill_volume("/dev/shm");

    std::vector<Task> tasks;
    std::vector<View> views;
    int serial = 0;
    const auto fresh = [&] { return std::to_string(++serial); };
    const std::vector<std::function<Status(int)>> growths{
        [&](int) { return client.put(std::string(200, 'n') + fresh(), "long name"); },
        [&](int) { return client.expect_blocks(fresh(), 1); },
        [&](int) {
          Result<Task> task = client.start_task();
          if (task) tasks.push_back(std::move(*task));
          return task.status();
        },
        [&](int) {
          Result<View> view = store.attach().get("read");
          if (view) views.push_back(std::move(*view));
          return view.status();
        },
        [&](int) { return client.put(fresh(), "one more entry"); }};
    for (const auto& grow : growths) {
      EXPECT_TRUE(fails_with(first_failure(grow), Code::kNoSpace, {"/dev/shm", "--shm-size"}));
    }
    EXPECT_TRUE(store.check());
    EXPECT_EQ(client.list()->size(), store.report().blocks);

    fs::remove(ballast);
    for (const auto& grow : growths) EXPECT_OK(grow(0));
  });
}

// A full pool in which every other block has been removed.
class Fragmented : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(blocks_.put(client_, kInMemory));
    for (int i = 0; i < blocks_.count; i += 2) ASSERT_OK(client_.remove(blocks_[i]));
  }
  void TearDown() override {
    for (int i = 1; i < blocks_.count; i += 2) EXPECT_TRUE(reads_back(client_, blocks_[i], kMiB));
    EXPECT_EQ(store_.report().counters.evictions, 0U);
  }

  template <typename Pin>
  auto pin_survivors(Pin pin) const {
    std::vector<std::invoke_result_t<Pin, std::string>> pins;
    for (int i = 1; i < blocks_.count; i += 2) pins.push_back(pin(blocks_[i]));
    return pins;
  }
  std::vector<View> view_survivors() const {
    return pin_survivors([this](const std::string& name) { return client_.get(name).value(); });
  }

  static constexpr std::uint64_t kLarge = 16 * kMiB;
  const TestStore store_{64 * kMiB};
  const Client client_ = store_.attach();
  const Series blocks_{"b", 64, kMiB};
};

TEST_F(Fragmented, ALargeBlockFitsAndNoneIsLost) {
  ASSERT_OK(put_block(client_, "large", kLarge, kInMemory));
  EXPECT_TRUE(reads_back(client_, "large", kLarge));
  EXPECT_GT(store_.report().counters.compacted_bytes, 0U);
}

TEST_F(Fragmented, HoldsDoNotStandInTheWayOfALargePage) {
  const auto holds =
      pin_survivors([this](const std::string& name) { return client_.hold(name).value(); });
  Task task = client_.start_task().value();
  const Result<Page> page = task.allocate(kLarge);
  ASSERT_OK(page);
  fill_pattern(page->bytes(), 1);
}

TEST_F(Fragmented, AStreamGrowsAcrossTheHoles) {
  StreamWriter writer = client_.create_stream("large", kInMemory).value();
  const auto bytes = pattern(kLarge, seed_of("large"));
  for (std::uint64_t at = 0; at < kLarge; at += kMiB / 4) {
    ASSERT_OK(writer.write(std::span(bytes).subspan(at, kMiB / 4)));
  }
  ASSERT_OK(writer.seal());
  EXPECT_TRUE(reads_back(client_, "large", kLarge));
}

TEST_F(Fragmented, UnderViewsALargeBlockGoesToDiskAndComesBackOnceTheyAreGone) {
  std::vector<View> views = view_survivors();
  ASSERT_OK(put_block(client_, "large", kLarge));
  EXPECT_FALSE(client_.info("large")->in_memory);
  EXPECT_TRUE(reads_back(client_, "large", kLarge));
  for (int i = 0; i < std::ssize(views); ++i) {
    EXPECT_TRUE(is_block(views[i].bytes(), blocks_[2 * i + 1], kMiB));
  }

  views.clear();
  EXPECT_TRUE(reads_back(client_, "large", kLarge));
  EXPECT_TRUE(client_.info("large")->in_memory);
}

TEST_F(Fragmented, UnderViewsARefusalCountsFreeLargestFreeAndImmovableBytes) {
  const std::vector<View> views = view_survivors();
  const Words figures{"32.0 MiB free", "largest free range is 4.1 MiB", "32.0 MiB is immovable"};
  EXPECT_TRUE(fails_with(put_block(client_, "large", kLarge, kInMemory), Code::kNoMemory, figures));
  EXPECT_TRUE(fails_with(client_.start_task()->allocate(kLarge), Code::kNoMemory, figures));
  EXPECT_EQ(store_.report().on_heap.free, 32 * kMiB);
}

TEST(EmptyBlock, DiffersFromAMissAtEveryLevelHoweverItIsWrittenOrRead) {
  StoreConfig config = plain_pool(4 * kMiB);
  config.memory->off_heap = 4 * kMiB;
  TestStore store(config);
  const Client client = store.attach({.on_warning = [](std::string_view) {}});
  Words names;
  for (auto i = static_cast<int>(Level::kDiskOnly);
       i <= static_cast<int>(Level::kMemoryAndDiskDeser); ++i) {
    const PutOptions options{.level = static_cast<Level>(i)};
    const std::string level(traits(*options.level).name);
    EXPECT_TRUE(fails_with(client.get(level), Code::kNotFound));
    EXPECT_OK(client.put(names.emplace_back(level), "", options));
    EXPECT_OK(client.create(names.emplace_back(level + " in place"), 0, options)->seal());
    EXPECT_OK(client.create_stream(names.emplace_back(level + " streamed"), options)->seal());
    Writer shrunk = client.create(names.emplace_back(level + " shrunk"), 100, options).value();
    EXPECT_OK(shrunk.shrink(0));
    EXPECT_OK(shrunk.seal());
  }
  const auto expect_empty = [&](const std::string& name) {
    std::array<std::byte, 8> buffer{};
    EXPECT_TRUE(reads_back(client, name, 0));
    EXPECT_EQ(client.open_stream(name)->read(buffer).value(), 0U) << name;
  };
  std::ranges::for_each(names, expect_empty);

  ASSERT_OK((Series{"on", 8, kMiB}.put(client)));
  ASSERT_OK((Series{"off", 8, kMiB}.put(client, {.level = Level::kOffHeap})));
  store.kill_coordinator();
  store.start_coordinator();
  for (const std::string& name : names) {
    if (!name.starts_with("MEMORY_ONLY")) expect_empty(name);
  }
}

// Each MiB is marked with its position and is otherwise zero, so compression spares the disk. The
// offsets in memory and in the file still pass 32 bits.
class HugeBlock : public ::testing::Test {
 protected:
  static constexpr std::uint64_t kSize = 4 * kGiB + 1;

  void SetUp() override {
    if (kSanitized) GTEST_SKIP() << "too slow under a sanitizer";
  }
  static StoreConfig compressing(std::uint64_t pool_size) {
    StoreConfig config = plain_pool(pool_size);
    config.spill.compress = true;
    return config;
  }
  std::span<const std::byte> piece_at(std::uint64_t at) {
    fill_pattern(std::span(piece_).first(256), 1, at);
    return std::span(piece_).first(std::min(kMiB, kSize - at));
  }
  bool is_piece_at(std::uint64_t at, const std::byte* bytes) {
    const auto piece = piece_at(at);
    return std::memcmp(bytes, piece.data(), piece.size()) == 0;
  }

 private:
  std::vector<std::byte> piece_ = std::vector<std::byte>(kMiB);
};

std::uint64_t peak_memory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<std::uint64_t>(usage.ru_maxrss) * kKiB;
}

TEST_F(HugeBlock, StreamsThroughASmallPoolInBoundedMemory) {
  const TestStore store(compressing(16 * kMiB));
  const Client client = store.attach();
  const std::uint64_t peak_before = peak_memory();
  StreamWriter writer = client.create_stream("huge").value();
  for (std::uint64_t at = 0; at < kSize; at += kMiB) ASSERT_OK(writer.write(piece_at(at)));
  ASSERT_OK(writer.seal());

  StreamReader reader = client.open_stream("huge").value();
  ASSERT_EQ(reader.size(), kSize);
  std::vector<std::byte> buffer(kMiB);
  for (std::uint64_t at = 0; at < kSize; at += kMiB) {
    ASSERT_EQ(reader.read(buffer).value(), piece_at(at).size());
    ASSERT_TRUE(is_piece_at(at, buffer.data())) << at;
  }
  EXPECT_LT(peak_memory(), peak_before + 64 * kMiB);
  EXPECT_OK(client.remove("huge"));  // Spares the final check a second reading.
}

// What the machine and our control group, if it is at the usual place, have to spare.
std::uint64_t spare_memory() {
  const std::string info = file_contents("/proc/meminfo");
  const std::uint64_t available = std::stoull(info.substr(info.find("MemAvailable:") + 13)) * kKiB;
  std::uint64_t limit = 0;
  const bool limited = !(std::ifstream("/sys/fs/cgroup/memory.max") >> limit).fail();
  return std::min({available, limited ? limit : available, segment::shm_free_bytes()});
}

TEST_F(HugeBlock, IsSpilledFromItsPoolAndRestoredToIt) {
  if (spare_memory() < 2 * kSize) GTEST_SKIP() << "needs 8 GiB of memory and of /dev/shm to spare";
  const TestStore store(compressing(4 * kGiB + kMiB));
  const Client client = store.attach();
  Writer writer = client.create("huge", kSize).value();
  ASSERT_TRUE(writer.in_shared_memory());
  for (std::uint64_t at = 0; at < kSize; at += kMiB) {
    std::memcpy(&writer.bytes()[at], piece_at(at).data(), piece_at(at).size());
  }
  ASSERT_OK(writer.seal());
  {
    const Writer usurper = client.create("usurper", kSize, kInMemory).value();
    std::memset(usurper.bytes().data(), 0xff, kSize);
  }
  ASSERT_FALSE(client.info("huge")->in_memory);

  const View view = client.get("huge").value();
  ASSERT_TRUE(view.in_shared_memory());
  ASSERT_EQ(view.size(), kSize);
  for (std::uint64_t at = 0; at < kSize; at += kMiB) {
    ASSERT_TRUE(is_piece_at(at, &view.bytes()[at])) << at;
  }
}

}  // namespace
}  // namespace spillway::testing
