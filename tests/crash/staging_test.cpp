// A store goes through these only once, so each death gets a new one.
#include <csignal>

#include "tests/crash/crash_store.hpp"
#include "tests/iouring/device/faulty_device.hpp"
#include "tests/support/disk_files.hpp"

namespace spillway::testing {
namespace {

constexpr PutOptions kStraightToDisk{.level = Level::kDiskOnly};

// It keeps a frame of the staging area, as it never gets past the first byte of its source.
Child stuck_in_a_frame(const TestStore& store, const std::string& name) {
  const Latch stuck;
  Child worker([&] {
    static const Latch* const latch = &stuck;
    (void)std::signal(SIGSEGV, [](int) {
      latch->post();
      sleep_until_killed();
    });
    void* source = ::mmap(nullptr, kMiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    (void)store.attach().put(name, {static_cast<const std::byte*>(source), kMiB}, kStraightToDisk);
  });
  EXPECT_TRUE(stuck.wait());
  return worker;
}

TEST(DeathInTheStagingAreasGrowth, LeavesItUsable) {
  int deaths = 0;
  for (bool survived = false; !survived && !::testing::Test::HasFailure(); ++deaths) {
    SCOPED_TRACE("at point " + std::to_string(deaths + 1));
    const CrashStore store(kMiB);
    const Client client = store.attach();
    const auto rows = [&] { return store.segment->rows(segment::Table::kStaging); };
    const std::uint32_t first_rows = rows();
    std::vector<Child> stuck;
    stuck.reserve(first_rows);
    for (std::uint32_t i = 0; i < first_rows; ++i)
      stuck.push_back(stuck_in_a_frame(store, std::to_string(i)));

    Child victim([&] {
      const Client own = store.attach();
      die_at_point(deaths + 1);
      (void)put_sized(own, "victim", 100, kStraightToDisk);
    });
    survived = victim.wait() != kKilled;
    ASSERT_OK(put_sized(client, "next", 200, kStraightToDisk));
    EXPECT_GT(rows(), first_rows);
    EXPECT_EQ(verified_size(client, "next"), 200);
    const std::int64_t size = verified_size(client, "victim");
    EXPECT_TRUE(size == 100 || (size == kAbsent && !survived));
    stuck.clear();
    EXPECT_TRUE(store.empties(client));
  }
  EXPECT_GT(deaths, 2);
}

class DeathInAStreamsMove : public ::testing::TestWithParam<bool> {
 protected:
  static constexpr std::int64_t kSize = kMiB + 100;

  // The stream's directory fails after its first frame. Returns whether the victim got that far.
  bool die_in_a_move(int point, bool of_coordinator) const {
    const ScratchDirectory first;
    const ScratchDirectory second;
    const SharedFaults faults;
    const auto points_left = make_across_forks<std::atomic<int>>();
    *points_left = -1;
    const auto light_fuse = [&] {
      at_crash_points([&] {
        if (*points_left <= 0) return;
        if (--*points_left == 0) die();
      });
    };
    coordinator::StoreConfig config = CrashStore::small_and_quick(kMiB);
    config.spill_directories = {first.path(), second.path()};
    config.spill.wrap_device = faults.wrapper();
    TestStore store(config);
    if (of_coordinator) store.start_coordinator(light_fuse);

    const auto done = make_across_forks<std::atomic<bool>>();
    Child worker([&] {
      StreamWriter stream = store.attach().create_stream("stream", kStraightToDisk).value();
      EXPECT_OK(stream.write(std::span(bytes_).first(kMiB)));
      EXPECT_GE(disk_use(first.path()), kMiB);
      faults->confine_errors_to(first.path());
      faults->write_error = EIO;
      EXPECT_OK(stream.write(std::span(bytes_).subspan(kMiB)));
      if (!of_coordinator) light_fuse();
      *points_left = point;
      EXPECT_OK(stream.seal());
      *done = true;
    });
    EXPECT_TRUE(eventually([&] { return *points_left == 0 || *done; }));
    const bool died = points_left->exchange(-1) == 0;
    if (died && of_coordinator) store.start_coordinator();
    EXPECT_EQ(worker.wait(), died && !of_coordinator ? kKilled : 0);

    const Client client = store.attach();
    EXPECT_TRUE(eventually([&] { return store.report().workers.size() == 1; }));
    const std::int64_t size = verified_size(client, "stream");
    EXPECT_TRUE(size == kSize || (size == kAbsent && died && !of_coordinator));
    EXPECT_TRUE(eventually([&] {
      return disk_use(first.path()) == 0 &&
             spill_files(second.path()).size() == (size == kSize ? 1U : 0U);
    }));
    return died;
  }

  const std::vector<std::byte> bytes_ = pattern(kSize, kSize);
};

TEST_P(DeathInAStreamsMove, LeavesTheWholeStreamInOneFileOrNothing) {
  int point = 1;
  for (; !HasFailure(); ++point) {
    SCOPED_TRACE("at point " + std::to_string(point));
    if (!die_in_a_move(point, GetParam())) break;
  }
  EXPECT_GT(point, 2);
}

INSTANTIATE_TEST_SUITE_P(, DeathInAStreamsMove, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "Coordinator" : "Worker"; });

}  // namespace
}  // namespace spillway::testing
