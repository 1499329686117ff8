#include <csignal>
#include <random>
#include <thread>

#include "shm/store/directory/name.hpp"
#include "shm/store/stash/totals.hpp"
#include "shm/store/statistics/events.hpp"
#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

using segment::Tally;

constexpr PutOptions kReplacing{.level = Level::kMemoryOnly, .replace = true};

Status put(const Client& client, const std::string& name, std::uint64_t size,
           const PutOptions& options = kReplacing) {
  return client.put(name, pattern(size, size), options);
}

class StoreWithStashes : public TestStore {
 public:
  explicit StoreWithStashes(std::uint64_t pool_size) : TestStore(pool_size) {}

  std::uint64_t by_stashes(Tally tally) const { return store::sum_of(*segment, tally); }

  const std::shared_ptr<segment::Segment> segment = segment::Segment::open(name()).value();
};

// Two clients that take turns, and all that they can tell of their store.
class Player {
 public:
  Player(const TestStore& store, std::uint64_t groups) : groups_(groups) {
    const auto note = [this](const Eviction& eviction) { story.push_back(eviction.name); };
    for (int count = 0; count < 2; ++count) clients_.push_back(store.attach({.on_eviction = note}));
  }

  void play(std::mt19937_64& random, Level level, std::uint64_t names) {
    if (random() % 500 == 0) std::swap(clients_[0], clients_[1]);
    const Client& client = clients_[0];
    const std::uint64_t number = random() % names;
    const std::string name =
        std::to_string(number) + std::string(number % 5 == 0 ? number % 200 : 0, 'x');
    const std::uint64_t size = random() % 4 == 0 ? random() % 1100 : 1000;
    const std::uint64_t roll = random() % 1000;
    if (random() % 40 == 0) group_ = random() % (groups_ + 1);
    const std::string group = group_ == 0 ? "" : "group " + std::to_string(group_);
    Code code = Code::kOk;
    if (roll < 550) {
      code =
          put(client, name, size, {.level = level, .group = group, .replace = roll < 450}).code();
    } else if (roll < 600) {
      code =
          put(client, name, size, {.level = level, .replace = true, .ttl = std::chrono::hours(1)})
              .code();
    } else if (roll < 900) {
      Result<View> view = client.get(name);
      code = view.code();
      EXPECT_TRUE(!view || is_pattern(view->bytes(), view->size())) << name;
      if (view && roll < 610) views_[random() % views_.size()] = *std::move(view);
    } else if (roll < 905) {
      const std::vector<std::byte> bytes = pattern(size, size);
      std::array<std::string, 40> batch;
      std::array<NamedBytes, batch.size()> blocks;
      for (std::size_t at = 0; at < batch.size(); ++at)
        blocks[at] = {batch[at] = std::to_string(random() % names), bytes};
      for (const Status& status :
           client.put_many(blocks, {.level = level, .group = group, .replace = roll % 2 == 0}))
        story.push_back(std::to_string(static_cast<int>(status.code())));
    } else if (roll < 990) {
      code = client.remove(name).code();
    } else if (roll < 991 && !group.empty() && random() % 8 == 0) {
      story.push_back(std::to_string(client.remove_group(group).value()));
    } else if (roll < 999) {
      code = put(client, name, size, {.level = level, .group = "group", .replace = true}).code();
    } else {
      story.push_back(
          std::to_string(client.start_task()->reserve_up_to(random() % 40'000).value()));
    }
    story.push_back(std::to_string(static_cast<int>(code)));
    if (random() % 50 != 0) return;
    const StoreReport report = client.report().value();
    for (const std::uint64_t figure :
         {report.on_heap.storage_used, report.on_heap.in_flight, report.blocks,
          report.counters.puts, report.counters.evictions, report.counters.drops}) {
      story.push_back(std::to_string(figure));
    }
    for (const GroupReport& shown : report.groups) {
      story.push_back(shown.name);
      for (const std::uint64_t figure : {shown.blocks, shown.cached_blocks, shown.memory_bytes})
        story.push_back(std::to_string(figure));
    }
  }

  std::vector<std::string> story;

 private:
  std::uint64_t groups_;
  std::uint64_t group_ = 0;
  std::vector<Client> clients_;
  std::array<View, 4> views_;
};

class CallsInTurn : public ::testing::TestWithParam<std::tuple<Level, int>> {};

TEST_P(CallsInTurn, GetTheSameResultsFromStashesAsUnderTheLock) {
  const StoreWithStashes with(1280 * kKiB);
  const StoreWithStashes without(1280 * kKiB);
  store::digest_of(*without.segment, store::Event::kStored).wanted = true;  // As for a debug log.
  const auto [level, groups] = GetParam();
  Player ours(with, groups);
  Player reference(without, groups);
  // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp): the same calls in every run.
  std::mt19937_64 random(1);
  for (int step = 0; step < 25'000; ++step) {
    std::mt19937_64 same = random;
    ours.play(random, level, 2500);
    reference.play(same, level, 2500);
    ASSERT_EQ(std::exchange(ours.story, {}), std::exchange(reference.story, {}))
        << "at step " << step;
  }
  EXPECT_EQ(without.by_stashes(Tally::kPuts), 0);
  EXPECT_GT(with.by_stashes(Tally::kPuts), 1000);
  EXPECT_GT(with.by_stashes(traits(level).disk ? Tally::kEvictedBlocks : Tally::kDroppedBlocks),
            100);
}

INSTANTIATE_TEST_SUITE_P(LevelsAndGroups, CallsInTurn,
                         ::testing::Combine(::testing::Values(Level::kMemoryOnly,
                                                              Level::kMemoryAndDiskSer),
                                            ::testing::Values(0, 3, 20)));

TEST(Stash, PutsReplacesAndRemovesWhileAnotherHasTheLock) {
  const StoreWithStashes store(64 * kMiB);
  const Client client = store.attach({.timeout = Timeout::zero()});
  ASSERT_TRUE(store.stop_outside_the_lock(store.coordinator_pid()));
  const std::string long_name(100, 'n');
  const auto work = [&] {
    for (const std::string& name : {std::string("short"), long_name}) {
      for (const std::uint64_t size : {100, 16'000, 100}) ASSERT_OK(put(client, name, size));
      ASSERT_OK(put(client, name, 100, {.group = name, .replace = true}));
      ASSERT_OK(client.remove(name));
    }
  };
  for (const std::string& group : {std::string("short"), long_name})
    ASSERT_OK(put(client, "first of " + group, 1, {.group = group}));
  for (int round = 0; round < 40; ++round) work();
  {
    const auto slot_lock =
        segment::SlotLock::try_take(*store.segment, segment::kCheckerSlot).value();
    store::Lock lock(*store.segment, slot_lock->tenure());
    ASSERT_OK(lock.acquire({}));
    for (int round = 0; round < 1000 && !HasFailure(); ++round) work();
    EXPECT_EQ(put(client, "owned", 1, {.owned = true}).code(), Code::kTimedOut);
  }
  ::kill(store.coordinator_pid(), SIGCONT);
}

TEST(Stash, ThatLiesIdleCausesNoRefusal) {
  constexpr std::uint64_t kPool = 16 * kMiB;
  const StoreWithStashes store(kPool);
  const Client idle = store.attach();
  const Client other = store.attach();
  const auto leave_a_stash = [&] {
    for (int number = 0; number < 200; ++number) ASSERT_OK(put(idle, std::to_string(number), 4000));
    for (int number = 0; number < 200; ++number) ASSERT_OK(idle.remove(std::to_string(number)));
    EXPECT_EQ(store.report().on_heap.free, kPool);
  };
  leave_a_stash();
  EXPECT_EQ(other.start_task()->reserve_up_to(kPool).value(), kPool);
  ASSERT_TRUE(store.stop_outside_the_lock(store.coordinator_pid()));
  leave_a_stash();
  EXPECT_OK(put(other, "all", kPool));
  ::kill(store.coordinator_pid(), SIGCONT);
  EXPECT_OK(other.remove("all"));
  leave_a_stash();
  EXPECT_GT(store.by_stashes(Tally::kPuts), 300);
  store::request_cleanup(*store.segment);  // Once awake, the coordinator closes it.
  EXPECT_TRUE(eventually(
      [&] { return store.segment->control.blocks.used == segment::kFirstBlockRow - 1; }));
  EXPECT_EQ(store.segment->pool(Pool::kOnHeap).ledger.storage, 0);
}

TEST(Stash, ThatOnlyRemovesGivesTheRoomBackAsItGoes) {
  constexpr std::uint64_t kPool = 16 * kMiB;
  const StoreWithStashes store(kPool);
  const Client client = store.attach();
  for (int number = 0; number < 3000; ++number)
    ASSERT_OK(client.create(std::to_string(number), 4000, kReplacing)->seal());
  for (int number = 0; number < 3000; ++number) ASSERT_OK(client.remove(std::to_string(number)));
  EXPECT_NE(store.by_stashes(Tally::kSealedBlocks), 0);
  EXPECT_LE(store.segment->pool(Pool::kOnHeap).ledger.storage, kPool / 64);
}

TEST(Stash, KeepsNoGroupThatIsRemovedOrHasLapsed) {
  const StoreWithStashes store(64 * kMiB);
  const Client idle = store.attach();
  const Client other = store.attach();
  const auto fill = [&](const std::string& group) {
    for (int number = 0; number < 1000; ++number)
      ASSERT_OK(put(idle, group + std::to_string(number), 100, {.group = group}));
  };
  fill("kept");
  fill("removed");
  EXPECT_EQ(other.remove_group("removed").value(), 1000);
  fill("lapsed");
  ASSERT_OK(other.lease_group("lapsed", Timeout(1)));
  EXPECT_TRUE(eventually([&] { return store.segment->control.groups.used == 2; }));
  EXPECT_EQ(other.list().value().size(), 1000);
  EXPECT_GT(store.by_stashes(Tally::kPuts), 2500);
}

TEST(Stash, LetsReportsNameAGroupThatItHasDroppedWhole) {
  const StoreWithStashes store(4 * kMiB);
  const Client client = store.attach();
  for (int number = 0; number < 3000 + 4096; ++number) {
    ASSERT_OK(put(client, std::to_string(number), kKiB,
                  {.level = Level::kMemoryOnly, .group = number < 3000 ? "old" : ""}));
  }
  EXPECT_GT(store.by_stashes(Tally::kDroppedBlocks), 2000);
  EXPECT_EQ(store.report().lost_groups, std::vector<std::string>{"old"});
}

TEST(Readers, OfAGroupThatFillsItsPoolNeedNoLock) {
  const StoreWithStashes store(kMiB);
  const Client client = store.attach();
  for (int number = 0; number < 20; ++number)
    ASSERT_OK(put(client, std::to_string(number), 64 * kKiB, {.group = "group"}));
  ASSERT_TRUE(store.stop_outside_the_lock(store.coordinator_pid()));
  const std::uint64_t holds = store.segment->control.latching_holds;
  for (int number = 0; number < 20; ++number)
    EXPECT_TRUE(is_pattern(client.get(std::to_string(number))->bytes(), 64 * kKiB));
  EXPECT_EQ(store.report().counters.disk_hits, 4);
  EXPECT_EQ(store.segment->control.latching_holds, holds);
  ::kill(store.coordinator_pid(), SIGCONT);
}

TEST(Stash, GivesUpItsRowsAtTheLimitOfBlocks) {
  constexpr int kMost = 300;
  coordinator::StoreConfig config = plain_pool(16 * kMiB);
  config.max_blocks = kMost;
  const TestStore store(config);
  const Client first = store.attach();
  const Client second = store.attach();
  for (int number = 0; number < kMost; ++number) {
    const PutOptions options{.group = number < 170 ? "" : "group"};
    ASSERT_OK(put(number < 170 ? first : second, std::to_string(number), 100, options));
  }
  EXPECT_EQ(put(first, "one more", 100, {}).code(), Code::kNoSpace);
}

TEST(Stash, EvictsBlocksThatLieBesideRowsWhichAreNewToItsProcess) {
  const StoreWithStashes store(4 * kMiB);
  const Latch refilled;
  const Latch grown;
  Child evictor([&] {
    const Client client = store.attach();
    for (int number = 0; number < 1500; ++number)
      ASSERT_OK(put(client, std::to_string(number), 4000));
    refilled.post();
    ASSERT_TRUE(grown.wait());
    for (int number = 1500; number < 1700; ++number)
      ASSERT_OK(put(client, std::to_string(number), 4000));
  });
  ASSERT_TRUE(refilled.wait());
  // Empty blocks take rows and no room. Seen in use, the evictor's stash is left open.
  ASSERT_TRUE(store.stop_outside_the_lock(store.coordinator_pid()));
  segment::Stash& stash = store.segment->control.stashes.front();
  stash.turn += segment::Stash::kInUse;
  const Client client = store.attach();
  for (int number = 0; number < 100'000; ++number)
    ASSERT_OK(put(client, "e" + std::to_string(number), 0));
  stash.turn -= segment::Stash::kInUse;
  grown.post();
  EXPECT_EQ(evictor.wait(), 0);
  ::kill(store.coordinator_pid(), SIGCONT);
}

TEST(Stash, WakesOneWhoWaitsForABlock) {
  const StoreWithStashes store(16 * kMiB);
  const Client client = store.attach();
  Child waiter(
      [&] { EXPECT_OK(store.attach().get("awaited", {.wait = std::chrono::minutes(1)})); });
  ASSERT_TRUE(eventually([&] {
    return std::ranges::count(store.report().workers, "block", &WorkerReport::waiting_for) == 1;
  }));
  for (int round = 0; round < 40; ++round) ASSERT_OK(put(client, "other", 10));
  segment::Signal& signal =
      store.segment->control
          .name_changed[store::Locked::name_signal_index(store::Name("awaited").hash)];
  const std::uint32_t before = signal.arm();
  ASSERT_OK(put(client, "awaited", 10));
  EXPECT_TRUE(segment::Signal::notified_between(before, signal.token()));
  EXPECT_EQ(waiter.wait(), 0);
}

TEST(Stash, PutsBlocksThatExpire) {
  const StoreWithStashes store(16 * kMiB);
  const Client client = store.attach();
  const auto put_for = [&](int number, Timeout ttl) {
    ASSERT_OK(put(client, std::to_string(number), 100, {.replace = true, .ttl = ttl}));
  };
  for (int number = 0; number < 6000; ++number) put_for(number % 3000, std::chrono::hours(1));
  EXPECT_GT(store.by_stashes(Tally::kPuts), 5000);
  for (int number = 0; number < 2000; ++number) put_for(number, Timeout(50));
  for (int number = 2000; number < 2500; ++number)
    ASSERT_OK(put(client, std::to_string(number), 100));
  EXPECT_TRUE(eventually([&] { return store.report().blocks == 1000; }));
  EXPECT_EQ(store.report().counters.expirations, 2000);
  EXPECT_FALSE(client.info("2499")->ttl);
  EXPECT_TRUE(client.info("2500")->ttl);
}

TEST(Stashes, OfManyWritersKeepTheBudgetAndEveryByte) {
  constexpr std::uint64_t kPool = 4 * kMiB;
  const StoreWithStashes store(kPool);
  std::vector<Child> writers;
  writers.reserve(6);
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    writers.emplace_back([&] {
      const Client client = store.attach();
      std::mt19937_64 random(seed);
      for (int step = 0; step < 15'000 && !HasFailure(); ++step) {
        const std::string name = std::to_string(random() % 3000);
        const Level level = random() % 8 == 0 ? Level::kMemoryAndDiskSer : Level::kMemoryOnly;
        const std::uint64_t size = random() % 3000 == 0 ? 300 * kKiB : 1000 * (1 + random() % 4);
        const auto ttl = random() % 4 == 0 ? std::optional(Timeout(step < 10'000 ? 20 : 3'600'000))
                                           : std::nullopt;
        ASSERT_OK(put(client, name, size, {.level = level, .replace = true, .ttl = ttl}));
        if (random() % 8 == 0) (void)client.remove(name);
        const Result<View> view = client.get(std::to_string(random() % 3000));
        ASSERT_TRUE(view ? is_pattern(view->bytes(), view->size()) : view.code() == Code::kNotFound)
            << view.message();
        if (step % 5000 == 0) {
          ASSERT_OK(client.remove_prefix("11"));
        }
      }
    });
  }
  EXPECT_TRUE(store.check());
  for (Child& writer : writers) EXPECT_EQ(writer.wait(), 0);
  EXPECT_GT(store.by_stashes(Tally::kDroppedBlocks), 1000);

  std::this_thread::sleep_for(Timeout(20));  // So that none is yet to expire.
  std::uint64_t in_memory = 0;
  const std::vector<BlockInfo> blocks = store.attach().list().value();
  for (const BlockInfo& block : blocks)
    in_memory += block.in_memory ? alloc::charge_for(block.size) : 0;
  EXPECT_LE(in_memory, kPool);
  EXPECT_TRUE(eventually([&] { return store.report().on_heap.storage_used == in_memory; }));
  EXPECT_TRUE(eventually([&] { return store.report().blocks == blocks.size(); }));
}

TEST(LongNames, CostAboutTheirLength) {
  const StoreWithStashes store(16 * kMiB);
  const Client client = store.attach();
  const PutOptions unstashed{.group = "group", .owned = true};
  const segment::NameTails& tails = store.segment->control.name_tails;
  for (std::size_t length = 1; length <= kMaxNameLength; ++length) {
    const std::uint64_t before = tails.used;
    ASSERT_OK(put(client, std::string(length, 'n'), length, unstashed));
    EXPECT_LE((tails.used - before) * sizeof(segment::NameTail), length <= 32 ? 0 : length);
  }
  const std::uint64_t high_water = tails.high_water;
  ASSERT_OK(client.remove_group("group"));
  for (std::size_t length = kMaxNameLength; length > 0; --length)
    ASSERT_OK(put(client, std::string(length, 'm'), length, unstashed));
  EXPECT_EQ(tails.high_water, high_water);
  for (const BlockInfo& block : client.list().value())
    EXPECT_EQ(block.name, std::string(block.size, 'm'));
}

}  // namespace
}  // namespace spillway::testing
