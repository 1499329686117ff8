#include "shm/store/eviction/stamps.hpp"

#include <random>

#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

std::uint64_t fake_tsc = 0;

TEST(Stamps, RiseHoweverTheTscJumps) {
  std::mt19937_64 random(7);  // NOLINT(cert-msc*)
  segment::StampClock clock{};
  std::uint64_t last = 0;
  for (int i = 0; i < 100'000; ++i) {
    const std::uint64_t distance = 1 + (random() >> (24 + random() % 40));
    const std::uint64_t jump = 2 * store::kCeilingStep + distance;
    fake_tsc = random() % 16 == 0 && fake_tsc > jump ? fake_tsc - jump : fake_tsc + distance;
    if (random() % 1000 == 0 && fake_tsc > 2 * store::kCeilingStep) fake_tsc = 0;
    const std::uint64_t stamp = store::stamp_from_tsc(clock, [] { return ++fake_tsc; });
    ASSERT_GT(stamp, std::exchange(last, stamp)) << "at step " << i;
  }
}

TEST(Stamps, TheOldestBlocksGoFirstAfterTheTscRestarts) {
  const TestStore store(kMiB);
  const auto segment = segment::Segment::open(store.name()).value();
  if (segment->shape.stamps_from_tsc == 0) GTEST_SKIP() << "this kernel does not use the TSC";
  const Client client = store.attach();
  const auto put_eight = [&](const std::string& prefix) {
    for (int i = 0; i < 8; ++i) {
      ASSERT_OK(client.put(prefix + std::to_string(i), pattern(128 * kKiB, 1),
                           {.level = Level::kMemoryOnly}));
    }
  };
  put_eight("old/");
  // To every process, that is what a restart looks like.
  segment->control.stamp_clock.tsc_offset -= store::next_stamp(*segment);
  put_eight("new/");
  EXPECT_EQ(client.list({}, "new/")->size(), 8U);
}

}  // namespace
}  // namespace spillway::testing
