#include "shm/store/directory/directory.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/disk/disk_copies.hpp"
#include "tests/crash/crash_store.hpp"

namespace spillway::testing {
namespace {

enum class Meanwhile : std::uint8_t { kRemoves, kReplaces, kRepacks, kReads };

constexpr std::int64_t kWantedSize = 3000;

store::Location copy_of_the_wanted(const segment::Segment& segment) {
  return store::disk_copy_of(segment.entries[store::find_visible(segment, store::Name("a")).id]);
}

class AReaderOfTheDisk : public ::testing::TestWithParam<std::tuple<Meanwhile, bool>> {
 protected:
  void spill_among_neighbours() const {
    for (int i = 0; i < kNeighbours; ++i) {
      if (i == kNeighbours / 2) {
        ASSERT_OK(put_sized(client_, "a", kWantedSize, {.replace = true}));
      }
      ASSERT_OK(put_sized(client_, std::to_string(i), 200, {.replace = true}));
    }
    ASSERT_OK(client_.create("pressure", kMiB, kInMemory));
  }

  void act(Meanwhile rival) const {
    if (rival == Meanwhile::kRemoves) {
      EXPECT_OK(client_.remove("a"));
    }
    if (rival == Meanwhile::kReplaces) {
      EXPECT_OK(put_sized(client_, "a", 100, {.replace = true}));
    }
    if (rival == Meanwhile::kReads) {
      EXPECT_OK(client_.get("a", {.promote = false}));
    }
    if (rival != Meanwhile::kRepacks) return;
    const store::Location before = copy_of_the_wanted(*segment_);
    for (int i = 0; i < kNeighbours; ++i) {
      if (i % 20 != 0) {
        EXPECT_OK(client_.remove(std::to_string(i)));
      }
    }
    EXPECT_TRUE(eventually([&] { return copy_of_the_wanted(*segment_) != before; }));
  }

  static constexpr int kNeighbours = 3000;
  static constexpr alloc::Id kReadersSlot = segment::kFirstWorkerSlot + 1;
  const TestStore store_{kMiB};
  const Client client_ = store_.attach();
  const std::shared_ptr<segment::Segment> segment_ = segment::Segment::open(store_.name()).value();
};

// The rival acts at one of the points at which the reader does not have the lock.
TEST_P(AReaderOfTheDisk, GetsTheBlockThatItPinnedWhateverARivalDoes) {
  const auto [rival, promote] = GetParam();
  const Client reader = store_.attach();
  int point = 1;
  for (bool acted = true; acted; ++point) {
    spill_among_neighbours();
    int points_left = point;
    acted = false;
    at_crash_points([&, rival = rival] {
      const alloc::Id holder =
          segment::Tenure::from_word(segment::holder_of(segment_->control.lock)).slot;
      if (holder == kReadersSlot || --points_left != 0) return;
      act(rival);
      acted = true;
    });
    const Result<View> view = reader.get("a", {.promote = promote});
    at_crash_points({});
    // If the rival came before the pin, its change is seen.
    const bool gone = rival == Meanwhile::kRemoves && view.code() == Code::kNotFound;
    const bool newer = rival == Meanwhile::kReplaces && view && view->size() == 100;
    ASSERT_TRUE(gone || (view && is_pattern(view->bytes(), newer ? 100 : kWantedSize)))
        << "at point " << point << ": " << view.message();
  }
  EXPECT_GT(point, 5);
  EXPECT_EQ(store_.report().disk.read_errors, 0U);
}

INSTANTIATE_TEST_SUITE_P(
    , AReaderOfTheDisk,
    ::testing::Combine(::testing::Values(Meanwhile::kRemoves, Meanwhile::kReplaces,
                                         Meanwhile::kRepacks, Meanwhile::kReads),
                       ::testing::Bool()));

// A reader may have begun its private copy before another made the block resident.
TEST(ALocationThatChanges, IsNeverSeenHalfChangedEvenIfItsBlockIsResident) {
  TestStore store(kMiB);
  const Client client = store.attach();
  const auto segment = segment::Segment::open(store.name()).value();
  ASSERT_OK(put_sized(client, "a", kWantedSize));
  ASSERT_OK(client.create("pressure", kMiB, kInMemory));
  const store::Id id = store::find_visible(*segment, store::Name("a")).id;
  const store::Location old = copy_of_the_wanted(*segment);
  const store::Location moved{old.file + 1, old.offset + 4096, old.length + 1};
  for (const bool resident : {false, true}) {
    ASSERT_EQ(client.get("a", {.promote = resident})->in_shared_memory(), resident);
    const store::Id slot = segment::kFirstWorkerSlot;
    store::Lock lock(*segment, {slot, segment->slots[slot].incarnation});
    ASSERT_OK(lock.acquire({}));
    ASSERT_TRUE(store::try_latch_row(lock, id));
    int half_changed = 0;
    at_crash_points([&] {
      const store::Location stored = store::disk_copy_of(segment->entries[id]);
      if (stored == old || stored == moved) return;
      ++half_changed;
      EXPECT_FALSE(store::location_of(*segment, id).has_value());
    });
    store::set_disk_copy(lock, id, moved);
    at_crash_points({});
    EXPECT_GT(half_changed, 0);
    EXPECT_TRUE(store::location_of(*segment, id) == moved);
    store::set_disk_copy(lock, id, old);
  }
}

}  // namespace
}  // namespace spillway::testing
