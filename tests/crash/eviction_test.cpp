#include "shm/client/read/resident_views.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/eviction/cold_blocks.hpp"
#include "shm/store/eviction/stamps.hpp"
#include "tests/crash/crash_store.hpp"

namespace spillway::testing {
namespace {

// As a reader's late stamp can leave it.
void list_as_coldest(const segment::Segment& segment, const std::vector<std::string>& names) {
  const auto slot_lock = segment::SlotLock::try_take(segment, segment::kCheckerSlot).value();
  store::Lock locked(segment, slot_lock->tenure());
  locked.acquire({}).throw_if_error();
  alloc::ColdBlocks cold;
  for (const std::string& name : names)
    cold.ids.push_back(store::find_visible(segment, store::Name(name)).id);
  segment::PoolControl& pool = segment.pool(Pool::kOnHeap);
  pool.coldest.fill(store::candidates_of(Pool::kOnHeap, alloc::kNil), cold,
                    store::next_stamp(segment), pool.returns.count);
}

class AVictimListedTwice : public ::testing::TestWithParam<Level> {};

TEST_P(AVictimListedTwice, MayBePinnedAtAnyStepOfItsEviction) {
  constexpr std::int64_t kSize = 100 * kKiB;
  const CrashStore store(kMiB);
  const Client client = store.attach();
  int pinned = 0;
  for (int step = 1; step <= 16; ++step) {
    for (const char* name : {"twice", "second", "third"})
      ASSERT_OK(put_sized(client, name, kSize, {.level = GetParam()}));
    ASSERT_OK(client.get("twice"));  // resident_views() never makes a first pin.
    list_as_coldest(*store.segment, {"twice", "twice", "second", "third"});
    // Opened beforehand, so that the steps are those of the eviction.
    std::optional writer = client.create_stream("large", kInMemory, 64).value();
    std::optional<View> view;
    int steps_left = step;
    // The reader has pinned the block, and is yet to stamp it.
    at_crash_points([&] {
      if (--steps_left != 0) return;
      const alloc::Id id = store::find_visible(*store.segment, store::Name("twice")).id;
      const std::uint64_t stamp = store.segment->stamps[id];
      const std::string_view name = "twice";
      view = std::move(detail::resident_views(client, {&name, 1}).front());
      store.segment->stamps[id] = stamp;
    });
    const Status put = writer->write(pattern(600 * kKiB, 1));  // It reserves 900.
    at_crash_points({});
    EXPECT_TRUE(put.ok() || put.code() == Code::kNoMemory) << put.message();
    if (view) {
      EXPECT_TRUE(is_pattern(view->bytes(), kSize));
      ++pinned;
    }
    view.reset();
    writer.reset();
    ASSERT_TRUE(store.check());
    ASSERT_TRUE(store.empties(client));
  }
  EXPECT_GT(pinned, 0);
}

INSTANTIATE_TEST_SUITE_P(Levels, AVictimListedTwice,
                         ::testing::Values(Level::kMemoryAndDiskSer, Level::kMemoryOnly));

}  // namespace
}  // namespace spillway::testing
