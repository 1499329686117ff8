#include <csignal>

#include "shm/segment/layout/version.hpp"
#include "shm/store/stash/closing.hpp"
#include "shm/store/stash/totals.hpp"
#include "shm/upgrade/old_store.hpp"
#include "tests/crash/scenario.hpp"

// A worker is killed, or stands still, at each point of each call that it makes from a stash.
namespace spillway::testing {
namespace {

using segment::Tally;

constexpr std::uint64_t kPool = kMiB;
constexpr std::uint64_t kSize = kKiB;
constexpr PutOptions kReplacing{.level = Level::kMemoryOnly, .replace = true};
constexpr PutOptions kExpiring{.replace = true, .ttl = std::chrono::hours(1)};
constexpr PutOptions kGrouped{.level = Level::kMemoryOnly, .group = "group", .replace = true};
const std::string kName = "a name that is so long that it has a tail";

struct Call {
  const char* name;
  // Leaves the worker with a stash, after which `run` needs the lock only if that is its point.
  void (*prepare)(const Client&);
  void (*run)(const Client&);
  std::int64_t size_before;  // Of the block kName.
  std::int64_t size_after;
  Tally proof;
};

void PrintTo(const Call& call, std::ostream* out) { *out << call.name; }

void earn_a_stash(const Client& client) {
  for (int round = 0; round < 20; ++round) must_put(client, kName + "?", kSize, kReplacing);
}

void put_and_earn(const Client& client) {
  must_put(client, kName, kSize - 1);
  earn_a_stash(client);
}

// A task has all of the pool but room for a few blocks, and outlives this call.
void fill(const Client& client, Level level) {
  static Task task = client.start_task().value();
  task.reserve_up_to(kPool - 24 * kSize).status().throw_if_error();
  must_put(client, kName, kSize - 1, {.level = level});
  for (int number = 0; number < 48; ++number)
    must_put(client, std::to_string(number), kSize, {.level = level});
}

void fill_and_promote(const Client& client) {
  fill(client, Level::kMemoryAndDiskSer);
  for (int number = 0; number < 96; ++number)
    client.get(std::to_string(number % 48)).status().throw_if_error();
}

void put_block(const Client& client) { must_put(client, kName, kSize, kReplacing); }

const std::array kCalls{
    Call{"Put", earn_a_stash, put_block, kAbsent, kSize, Tally::kPuts},
    Call{"Replace", put_and_earn, put_block, kSize - 1, kSize, Tally::kPuts},
    Call{"ReplaceWithATtl",
         [](const Client& client) {
           for (int round = 0; round < 20; ++round) must_put(client, kName, kSize - 1, kExpiring);
         },
         [](const Client& client) { must_put(client, kName, kSize, kExpiring); }, kSize - 1, kSize,
         Tally::kPuts},
    Call{"Remove", put_and_earn,
         [](const Client& client) {
           const Status removed = client.remove(kName);
           EXPECT_TRUE(removed.ok() ||
                       removed.code() == Code::kNotFound);  // A rival may have dropped it.
         },
         kSize - 1, kAbsent, Tally::kSealedBlocks},
    Call{"ReplaceTheLastOfAnotherGroup",
         [](const Client& client) {
           must_put(client, kName, kSize - 1, {.group = "another"});
           for (int round = 0; round < 40; ++round) must_put(client, kName + "?", kSize, kGrouped);
         },
         [](const Client& client) { must_put(client, kName, kSize, kGrouped); }, kSize - 1, kSize,
         Tally::kPuts},
    Call{"Refill", earn_a_stash, [](const Client& client) { must_put(client, kName, 10); }, kAbsent,
         10, Tally::kPuts},
    Call{"Drop", [](const Client& client) { fill(client, Level::kMemoryOnly); }, put_block, kAbsent,
         kSize, Tally::kDroppedBlocks},
    Call{"Promote", fill_and_promote,
         [](const Client& client) { client.get(kName).status().throw_if_error(); }, kSize - 1,
         kSize - 1, Tally::kEvictedBlocks}};

class StashAtEveryPoint : public ::testing::TestWithParam<Call> {
 protected:
  // `at_point` runs in the worker. Says whether the call got as far as that point.
  template <typename AtPoint, typename Meanwhile>
  bool run_to(int point, AtPoint at_point, Meanwhile meanwhile) {
    const auto reached = make_across_forks<std::atomic<bool>>();
    const auto ended = make_across_forks<std::atomic<bool>>();
    Child worker([&] {
      const Client client = store_.attach();
      GetParam().prepare(client);
      const std::uint64_t before = store::sum_of(*store_.segment, GetParam().proof);
      at_crash_points([&, left = point]() mutable {
        if (store::sum_of(*store_.segment, GetParam().proof) != before) *used_a_stash_ = true;
        if (--left != 0) return;
        *reached = true;
        at_point();
      });
      GetParam().run(client);
      at_crash_points({});
      *ended = true;
    });
    EXPECT_TRUE(eventually([&] { return *reached || *ended; }));
    if (*reached) meanwhile(worker);
    const int status = worker.wait();
    EXPECT_EQ(status, *ended ? 0 : kKilled);

    EXPECT_TRUE(eventually([&] { return store_.report().workers.size() == 1; }));
    EXPECT_TRUE(store_.check());
    const std::int64_t size = verified_size(client_, kName);
    EXPECT_TRUE(may_be_dropped_ || size == GetParam().size_after ||
                (!*ended && size == GetParam().size_before))
        << size;
    for (const BlockInfo& block : client_.list().value())
      EXPECT_EQ(verified_size(client_, block.name), block.size);
    EXPECT_TRUE(store_.empties(client_));
    return *reached;
  }

  template <typename AtPoint, typename Meanwhile>
  void at_each_point(AtPoint at_point, Meanwhile meanwhile) {
    int point = 1;
    for (; !HasFailure(); ++point) {
      SCOPED_TRACE("at point " + std::to_string(point));
      if (!run_to(point, at_point, meanwhile)) break;
    }
    EXPECT_GT(point, 10);
    EXPECT_TRUE(*used_a_stash_);
  }

  bool has_the_lock(const Child& worker) const {
    return store_.report().lock_holder_pid == worker.pid();
  }

  const CrashStore store_{kPool, 256};
  const Client client_ = store_.attach();
  const std::shared_ptr<std::atomic<bool>> used_a_stash_ = make_across_forks<std::atomic<bool>>();
  bool may_be_dropped_ = false;
};

TEST_P(StashAtEveryPoint, ADeathLeavesTheMetadataAndTheBytesRight) {
  at_each_point(die, [](const Child&) {});
}

TEST_P(StashAtEveryPoint, ADeathHoldsUpNobodyWhileTheCoordinatorIsStopped) {
  const Latch may_die;
  at_each_point(
      [&] {
        if (may_die.wait()) die();
      },
      [&](Child& worker) {
        const bool stops = store_.stop_outside_the_lock(store_.coordinator_pid());
        may_die.post();
        worker.wait();
        // As a later release would read it, if all had died now.
        auto old = upgrade::OldStore::open(store_.segment->file, segment::kLayoutVersion).value();
        const Result<upgrade::Inventory> inventory = old.take_inventory();
        EXPECT_OK(inventory);
        std::ptrdiff_t namesakes = 0;
        for (const std::uint32_t row :
             inventory ? inventory->block_rows : std::vector<std::uint32_t>())
          namesakes += old.block(row).name == kName ? 1 : 0;
        // It takes the name's latch, and changes nothing.
        EXPECT_NE(client_.own(kName).code(), Code::kTimedOut);
        EXPECT_EQ(namesakes, client_.contains(kName) ? 1 : 0);
        for (const BlockInfo& block : client_.list().value()) verified_size(client_, block.name);
        EXPECT_TRUE(stops && ::kill(store_.coordinator_pid(), SIGCONT) == 0);
      });
}

TEST_P(StashAtEveryPoint, OneThatStandsStillKeepsOnlyWhatItHasInHand) {
  const Latch may_go_on;
  may_be_dropped_ = true;
  at_each_point(
      [&] { EXPECT_TRUE(may_go_on.wait()); },
      [&](const Child& worker) {
        if (!has_the_lock(worker)) {
          const PoolReport pool = store_.report().on_heap;
          // Its new block, and those in the bucket that it has latched.
          const std::uint64_t rest = kPool - pool.execution_used - 4 * kSize;
          const Client rival = store_.attach();
          EXPECT_OK(put_sized(rival, "rival", std::min(rest, kPool / 3), kInMemory));
          EXPECT_OK(rival.remove("rival"));
          // All of it may be refused, but at once.
          const Status all = put_sized(rival, "all", kPool - pool.execution_used, kInMemory);
          EXPECT_TRUE(all ? rival.remove("all").ok() : all.code() == Code::kNoMemory)
              << all.message();
          if (pool.execution_used == 0) {
            EXPECT_EQ(rival.start_task()->reserve_up_to(rest).value(), rest);
          }
          EXPECT_TRUE(eventually([&] {
            return store::unspent_credit(*store_.segment, Pool::kOnHeap) + kSize <= 3 * kSize;
          }));
        }
        may_go_on.post();
      });
}

INSTANTIATE_TEST_SUITE_P(Calls, StashAtEveryPoint, ::testing::ValuesIn(kCalls),
                         [](const auto& test) { return std::string(test.param.name); });

// A get at each point of a replacement, which keeps its view until the row has been used again.
TEST(StashBesideAReader, ReplacesNoBytesUnderAView) {
  const CrashStore store(kPool, 256);
  const Client reader = store.attach();
  int doomed = 0;
  for (int point = 1, left = 0; left <= 0; ++point) {
    const Client writer = store.attach();
    put_and_earn(writer);
    std::optional<View> view;
    left = point;
    at_crash_points([&] {
      if (--left == 0) view = reader.get(kName).value();
    });
    put_block(writer);
    at_crash_points({});
    if (view) {
      doomed += view->size() != kSize ? 1 : 0;
      EXPECT_EQ(store.report().on_heap.storage_used, (view->size() != kSize ? 3 : 2) * kSize);
      EXPECT_TRUE(store.check());
      for (int round = 0; round < 40; ++round) must_put(writer, kName + "!", kSize - 2, kReplacing);
      EXPECT_TRUE(is_pattern(view->bytes(), view->size()));
    }
    view.reset();
    ASSERT_TRUE(store.empties(reader));
  }
  EXPECT_GT(doomed, 5);
}

// Whoever closes an idle stash may be killed too.
TEST(StashBeingClosed, SurvivesItsClosersDeathAtEveryPoint) {
  const CrashStore store(kPool, 256);
  const Client client = store.attach();
  int point = 1;
  for (bool died = true; died && !HasFailure(); ++point) {
    put_and_earn(client);
    Child closer([&] {
      const auto slot_lock =
          segment::SlotLock::try_take(*store.segment, segment::kCheckerSlot).value();
      store::Lock lock(*store.segment, slot_lock->tenure());
      lock.acquire({}).throw_if_error();
      die_at_point(point);
      EXPECT_OK(store::close_stashes(lock, lock.control.open_stashes, {}));
    });
    died = closer.wait() == kKilled;
    put_block(client);
    EXPECT_EQ(verified_size(client, kName), kSize);
    EXPECT_TRUE(store.check());
    ASSERT_TRUE(store.empties(client));
  }
  EXPECT_GT(point, 10);
}

}  // namespace
}  // namespace spillway::testing
