#include <algorithm>

#include "shm/store/directory/directory.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/placement/moves.hpp"
#include "tests/crash/crash_store.hpp"

// A lock-free get is stopped after each of its steps. A rival process then runs up to each change
// that a reader could see, and to each transaction's first write, which follows its look at the
// pins. It waits or dies there while the get goes on.
namespace spillway::testing {
namespace {

constexpr std::int64_t kOldSize = 128 * kKiB;
constexpr std::int64_t kNewSize = 100 * kKiB;

// The first name with this stem that is ahead of "target" in its chain, or in another.
std::string name_by_bucket(const std::string& stem, bool shared) {
  const auto bucket = [](const std::string& name) {
    return store::Name(name).hash % (2 * CrashStore::kMaxBlocks);
  };
  for (int i = 0;; ++i) {
    std::string name = stem + std::to_string(i);
    const bool ahead = store::comes_before(store::Name(name).hash, store::Name("target").hash);
    if (shared ? bucket(name) == bucket("target") && ahead
               : bucket(name) % 2 != bucket("target") % 2)
      return name;
  }
}

// The rival's part begins when this returns.
using Start = std::function<void()>;

struct Rival {
  const char* name;
  void (*script)(const CrashStore&, const Client&, const Start&);
  std::int64_t before;  // The target's size.
  std::int64_t after;
};

void PrintTo(const Rival& rival, std::ostream* out) { *out << rival.name; }

void seal_target(const CrashStore&, const Client& client, const Start& start) {
  Writer writer =
      client.create("target", kNewSize, {.level = Level::kMemoryOnly, .replace = true}).value();
  fill_pattern(writer.bytes(), kNewSize);
  start();
  EXPECT_OK(writer.seal());
}

void evict_target(const CrashStore&, const Client& client, const Start& start) {
  start();
  const Status put = put_sized(client, "large", 192 * kKiB, kInMemory);
  EXPECT_TRUE(put.ok() || put.code() == Code::kNoMemory) << put.message();
}

void move_target(const CrashStore& store, const Client&, const Start& start) {
  const segment::Segment& segment = *store.segment;
  const auto slot_lock = segment::SlotLock::try_take(segment, segment::kCoordinatorSlot).value();
  const alloc::Id id = store::find_visible(segment, store::Name("target")).id;
  store::Lock locked(segment, slot_lock->tenure());
  start();
  ASSERT_OK(locked.acquire({}));
  ASSERT_TRUE(store::try_latch_row(locked, id));
  const store::ExtentId extent = store::extent_of(segment, id);
  store::set_reserved_range(locked, Pool::kOnHeap, extent,
                            locked.extents(Pool::kOnHeap).hole_below(extent));
  if (store::begin_slide(locked, id, false)) {
    ASSERT_OK(store::complete_move(locked, {}));
  }
}

void reuse_targets_entry(const CrashStore&, const Client& client, const Start& start) {
  start();
  EXPECT_OK(client.remove("target"));
  EXPECT_OK(put_sized(client, "other", kNewSize, kInMemory));
}

// The reader is on its way through this entry when it goes to another chain.
void reuse_neighbours_entry(const CrashStore&, const Client& client, const Start& start) {
  start();
  EXPECT_OK(client.remove(name_by_bucket("neighbour", true)));
  EXPECT_OK(put_sized(client, name_by_bucket("stranger", false), 0, kInMemory));
}

// What the rival does at its step, and whether the reader keeps its pin.
enum class Fate : std::uint8_t { kWaitsForAView, kWaitsForAnUnpin, kDies, kIsRolledBack };

// Changes whenever a reader could notice.
std::uint64_t readers_fingerprint(const segment::Segment& segment) {
  std::uint64_t sum = segment.control.move.copied;
  for (alloc::Id i = 0; i < segment.rows(segment::Table::kBlocks); ++i)
    sum = sum * 31 + segment.keys[i].state + segment.keys[i].next;
  for (alloc::Id i = 0; i < store::bucket_shape(segment).count(); ++i)
    sum = sum * 31 + segment.buckets[i];
  return sum;
}

class GetAgainst : public ::testing::TestWithParam<Rival> {
 protected:
  struct Reached {
    std::atomic<bool> reader_step = false;
    std::atomic<bool> rival_step = false;
  };

  void SetUp() override { store_.kill_coordinator(); }

  // A hole, the target, and an empty block ahead of it in its chain.
  void arrange() const {
    ASSERT_OK(put_sized(client_, "gap", 64 * kKiB, kInMemory));
    if (GetParam().before != kAbsent) {
      ASSERT_OK(put_sized(client_, "target", kOldSize, kInMemory));
    }
    ASSERT_OK(put_sized(client_, name_by_bucket("neighbour", true), 0, kInMemory));
    ASSERT_OK(client_.remove("gap"));
  }

  void play_rival(int step, bool dies) const {
    GetParam().script(store_, store_.attach(), [&] {
      stopped_.post();
      ASSERT_TRUE(resume_.wait());
      at_crash_points([=, this, seen = readers_fingerprint(*store_.segment)]() mutable {
        const std::uint64_t now = readers_fingerprint(*store_.segment);
        const bool first_write = store_.segment->control.journal.progress == 1;
        if ((std::exchange(seen, now) == now && !first_write) || --step != 0) return;
        reached_->rival_step = true;
        stopped_.post();
        if (dies) die();
        EXPECT_TRUE(resume_.wait());
      });
    });
    if (!reached_->rival_step) stopped_.post();
  }

  void judge_presence(Code code) const {
    const bool may_miss = GetParam().before == kAbsent || GetParam().after == kAbsent;
    // A timeout is a wait for a rival that is in the middle of withdrawing or moving the block.
    EXPECT_TRUE(code == Code::kOk || (code == Code::kNotFound && may_miss) ||
                (code == Code::kTimedOut && reached_->rival_step))
        << "code " << static_cast<int>(code);
  }

  void judge(const Result<View>& view) const {
    judge_presence(view.code());
    if (!view) return;
    const auto size = static_cast<std::int64_t>(view->size());
    EXPECT_TRUE(size == GetParam().before || size == GetParam().after) << "got " << size;
    EXPECT_TRUE(is_pattern(view->bytes(), view->size()));
  }

  void race(int reader_step, int rival_step, Fate fate) const {
    const bool dies = fate == Fate::kDies || fate == Fate::kIsRolledBack;
    reached_->reader_step = reached_->rival_step = false;
    arrange();
    Child rival([&] { play_rival(rival_step, dies); });
    ASSERT_TRUE(stopped_.wait());
    const auto let_rival_run = [&] {
      if (reader_step-- != 0) return;
      reached_->reader_step = true;
      resume_.post();
      ASSERT_TRUE(stopped_.wait());
      if (dies) rival.wait();
      if (fate == Fate::kIsRolledBack) store_.recover_by_hand();
    };

    let_rival_run();
    at_crash_points(let_rival_run);
    std::optional<Result<View>> view;
    if (fate == Fate::kWaitsForAnUnpin) {
      // A get looks twice before it misses, which would hide a false miss. A hold looks once.
      judge_presence(client_.hold("target").code());
    } else {
      judge(view.emplace(client_.get("target")));
    }
    at_crash_points({});

    const bool killed = !reached_->reader_step || (dies && reached_->rival_step);
    if (reached_->rival_step && !dies) resume_.post();
    EXPECT_EQ(reached_->reader_step ? rival.wait() : rival.kill(), killed ? kKilled : 0);
    store_.recover_by_hand();
    (void)put_sized(client_, "over whatever was freed", 120 * kKiB, kInMemory);
    if (view) judge(*view);
  }

  const std::shared_ptr<Reached> reached_ = make_across_forks<Reached>();
  const Latch stopped_;
  const Latch resume_;
  CrashStore store_{256 * kKiB};
  const Client client_ = store_.attach({.timeout = Timeout::zero()});
};

TEST_P(GetAgainst, ReturnsTheOldBlockOrTheNewAndLeaksNothing) {
  int races = 0;
  for (const Fate fate :
       {Fate::kWaitsForAView, Fate::kWaitsForAnUnpin, Fate::kDies, Fate::kIsRolledBack}) {
    for (int reader_step = 0; reader_step == 0 || reached_->reader_step; ++reader_step) {
      for (int rival_step = 1; rival_step == 1 || reached_->rival_step; ++rival_step, ++races) {
        SCOPED_TRACE(::testing::Message() << "reader's step " << reader_step << ", rival's step "
                                          << rival_step << ", fate " << static_cast<int>(fate));
        race(reader_step, rival_step, fate);
        ASSERT_TRUE(store_.check());
        ASSERT_TRUE(store_.empties(client_));
        if (HasFailure()) return;
      }
    }
  }
  std::printf("ran %d interleavings\n", races);
  EXPECT_GT(races, 30);
}

// The store starts with fewer buckets than it may hold blocks, so filling it splits them.
TEST(Lookup, FindsEveryBlockThoughItsBucketSplitsAtAnyStep) {
  int splits = 0;
  for (int target = 0; target < 3; ++target) {
    bool reached = true;
    for (int step = 0; reached; ++step) {
      const CrashStore store(kMiB);
      const Client client = store.attach();
      // One chain, of which a split keeps the first name and cuts off the others.
      std::vector<std::string> names;
      for (int i = 0; names.size() < 3; ++i) {
        const std::string name = "n" + std::to_string(i);
        if (store::Name(name).hash % 16 == (names.empty() ? 0 : 8)) names.push_back(name);
      }
      for (const std::string& name : names) ASSERT_OK(put_sized(client, name, 0, kInMemory));
      ASSERT_EQ(store::bucket_shape(*store.segment).count(), 8U);

      reached = false;
      at_crash_points([&, left = step]() mutable {
        if (left-- != 0) return;
        reached = true;
        EXPECT_OK(put_sized(client, "one more", 0, kInMemory));
        splits += store::bucket_shape(*store.segment).count() == 9 ? 1 : 0;
      });
      EXPECT_TRUE(client.contains(names[target])) << target << " at step " << step;
      at_crash_points({});
    }
  }
  EXPECT_GT(splits, 5);
}

INSTANTIATE_TEST_SUITE_P(
    A, GetAgainst,
    ::testing::Values(Rival{"Seal", seal_target, kAbsent, kNewSize},
                      Rival{"Replace", seal_target, kOldSize, kNewSize},
                      Rival{"Evict", evict_target, kOldSize, kAbsent},
                      Rival{"Move", move_target, kOldSize, kOldSize},
                      Rival{"RemoveAndReuse", reuse_targets_entry, kOldSize, kAbsent},
                      Rival{"ReuseOfANeighbour", reuse_neighbours_entry, kOldSize, kOldSize}),
    ::testing::PrintToStringParamName());

}  // namespace
}  // namespace spillway::testing
