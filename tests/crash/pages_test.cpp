#include "shm/store/directory/pins.hpp"
#include "shm/store/tasks/tasks.hpp"
#include "tests/crash/crash_store.hpp"

// A worker dies at each point of the step that makes a block of its page.
namespace spillway::testing {
namespace {

class DeathInSealingAPage : public ::testing::Test {
 protected:
  void SetUp() override { store_.kill_coordinator(); }

  // The name has `before` bytes or `after`, and the page's first `size` are sealed as it.
  void try_every_point(const PutOptions& options, std::uint64_t size, std::int64_t before,
                       std::int64_t after) const {
    int deaths = 0;
    for (bool died = true; died && !HasFailure(); deaths += died ? 1 : 0) {
      SCOPED_TRACE("at point " + std::to_string(deaths + 1));
      if (before != kAbsent) {
        ASSERT_OK(put_sized(client_, name_, before, kInMemory));
      }
      died = seal_until(deaths + 1, options, size);
      end_the_dead_tasks();
      store_.recover_by_hand();
      ASSERT_TRUE(store_.check());
      const std::int64_t found = verified_size(client_, name_);
      EXPECT_TRUE(found == after || (died && found == before)) << found;
      ASSERT_TRUE(store_.empties(client_));
    }
    EXPECT_GT(deaths, 10);
  }

 private:
  bool seal_until(int point, const PutOptions& options, std::uint64_t size) const {
    Child worker([&] {
      Task task = store_.attach().start_task().value();
      Page page = task.allocate(70'000).value();
      const Page neighbour = task.allocate(100).value();
      fill_pattern(page.bytes(), size);
      die_at_point(point);
      EXPECT_OK(page.seal_as(name_, options, size));
      at_crash_points({});
    });
    const int status = worker.wait();
    EXPECT_TRUE(status == 0 || status == kKilled);
    return status == kKilled;
  }

  // As a reaper does before it lets others in. An owner's mark left on a free row would then cost
  // that row's next block its life.
  void end_the_dead_tasks() const {
    const segment::Segment& segment = *store_.segment;
    const auto slot_lock = segment::SlotLock::try_take(segment, segment::kCheckerSlot).value();
    store::Lock lock(segment, slot_lock->tenure());
    ASSERT_OK(lock.acquire({}));
    for (const segment::Slot& slot : std::span(segment.slots, segment.control.slot_limit.load())) {
      while (!slot.tasks.empty()) store::end_task(lock, slot.tasks.first);
    }
    for (alloc::Id id = segment::kFirstBlockRow; id <= segment.control.blocks.high_water; ++id) {
      EXPECT_FALSE(lock.entry(id).phase() == segment::Phase::kFree &&
                   store::is_pinned(segment, id, store::PinKind::kOwner));
    }
  }

  CrashStore store_{kMiB};
  const Client client_ = store_.attach();
  const std::string name_ = std::string(200, 'n');
};

TEST_F(DeathInSealingAPage, LeavesTheWholeBlockOrNone) {
  try_every_point({.group = "group", .type = 7, .ttl = std::chrono::hours(1)}, 70'000, kAbsent,
                  70'000);
}

TEST_F(DeathInSealingAPage, LeavesTheOldBlockOrTheNew) {
  try_every_point({.replace = true}, 200, 100, 200);
}

TEST_F(DeathInSealingAPage, LeavesAnEmptyBlockOrNone) { try_every_point({}, 0, kAbsent, 0); }

TEST_F(DeathInSealingAPage, LeavesNoOwnedBlockAndNoOwner) {
  try_every_point({.owned = true}, 200, kAbsent, kAbsent);
}

}  // namespace
}  // namespace spillway::testing
