#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <map>

#include "bench/workloads/batch_work.hpp"
#include "bench/workloads/group_work.hpp"
#include "bench/workloads/line_transfer.hpp"
#include "bench/workloads/lock_watch.hpp"
#include "bench/workloads/spilled_gets.hpp"
#include "bench/workloads/stall_work.hpp"
#include "tests/support/process.hpp"
#include "tools/bench/evicting_work.hpp"
#include "tools/bench/latency.hpp"
#include "tools/bench/memory_work.hpp"

namespace spillway::bench {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// Gives every block back with its last byte changed.
class DamagingStore {
 public:
  void put(BlockId id, std::span<const std::byte> bytes) {
    blocks_[id].assign(bytes.begin(), bytes.end());
    blocks_[id].back() ^= std::byte{1};
  }
  template <typename Visitor>
  void read(BlockId id, const Visitor& visit) {
    visit(blocks_.at(id));
  }
  void remove(BlockId id) { blocks_.erase(id); }

 private:
  std::map<BlockId, std::vector<std::byte>> blocks_;
};

TEST(BenchWorkload, AWrongByteFailsTheRun) {
  EXPECT_THAT([] { time_puts([] { return DamagingStore(); }, {.blocks = 4}); },
              ThrowsMessage<Error>(HasSubstr("other bytes")));
}

TEST(BenchWorkload, ATimedRandomGetReadsItsLastByte) {
  const RandomReads work{.block_size = 1000, .cold = true, .shrink = 4096};
  const auto connect = [&] {
    DamagingStore store;
    Payload payload = work.payload();
    put_blocks(store, payload, {.block_size = work.block_size, .blocks = work.blocks()});
    return store;
  };
  EXPECT_THAT([&] { time_random_reads(connect, work, {}); },
              ThrowsMessage<Error>(HasSubstr("other bytes")));
}

TEST(BenchWorkload, RandomGetsAndPutsIntoGroupsGiveFigures) {
  const testing::ScratchDirectory spill;
  const RandomReadTimes cold = measure_random_reads({150'000, true, 256}, spill.path());
  EXPECT_GT(cold.by_readers.at(0).value, 0);
  EXPECT_GT(measure_group_puts(Grouping::kOneThenTwo, spill.path(), 1024).value, 0);
}

TEST(BenchWorkload, AnotherBlockIsNotTakenForThisOne) {
  Payload payload(8 * kKiB, kMiB);
  const std::span<const std::byte> original = payload.of(7, 8 * kKiB);
  const std::vector<std::byte> copy(original.begin(), original.end());

  EXPECT_NO_THROW(payload.verify(7, copy.size(), copy));
  EXPECT_THROW(payload.verify(7 + 128, copy.size(), copy), Error);  // Differs only in its stamps.
}

TEST(BenchWorkload, ABlockThatEndsInsideAStampIsTheSameEveryTime) {
  Payload payload(8 * kKiB);
  const std::span<const std::byte> original = payload.of(1, 4 * kKiB + 7);
  const std::vector<std::byte> copy(original.begin(), original.end());
  payload.of(2, 8 * kKiB);

  EXPECT_NO_THROW(payload.verify(1, copy.size(), copy));
}

TEST(BenchWorkload, AKilledWorkerFailsTheRunAndEndsTheOthers) {
  const auto work = [](const Participant& member) {
    if (member.rank == 1) raise(SIGKILL);
    member.await_start();
  };
  EXPECT_THAT([&] { run_processes(3, work); }, ThrowsMessage<Error>(HasSubstr("signal 9")));
}

TEST(BenchLatency, QuantilesAreNeverLowAndAtMostOneBucketHigh) {
  Latencies recorder = {};
  for (int i = 1; i <= 1000; ++i) recorder.record(whole_nanoseconds(microseconds(i)));
  const LatencyReport latency = figures::latency_report(recorder);

  for (const std::uint64_t per_mille : {1, 500, 990}) {
    const std::uint64_t found = figures::percentile_ns(latency, per_mille).value();
    EXPECT_GE(found, per_mille * 1000);
    EXPECT_LE(found, per_mille * 1000 * 33 / 32);
  }
  EXPECT_EQ(figures::percentile_ns(latency, 1000), 1'000'000);
}

TEST(BenchLatency, APhaseLeavesOutWhatCameBeforeIt) {
  Latencies recorder = {};
  recorder.record(whole_nanoseconds(milliseconds(50)));
  const LatencyReport earlier = figures::latency_report(recorder);
  recorder.record(whole_nanoseconds(microseconds(10)));

  const LatencyReport phase = recorded_between(earlier, figures::latency_report(recorder));

  EXPECT_EQ(phase.count, 1);
  EXPECT_LT(phase.max_ns, 11'000);
}

// These check the store's answers and counters themselves, and throw if one is wrong.
TEST(BenchWorkload, ThoseOnAFullPoolRunAtASmallSize) {
  discard_coordinator_logs();
  const testing::ScratchDirectory scratch;
  const MemoryWork tiny{{.block_size = kKiB, .blocks = 1024, .duration = milliseconds(1)},
                        {scratch.path()}};

  EXPECT_GT(measure_get_when_full(tiny), 0);
  EXPECT_GT(measure_evicting_put(tiny), 0);
  EXPECT_GT(measure_refused_put(tiny), 0);
  EXPECT_GT(measure_control_memory(tiny), 0);
  EXPECT_NO_THROW(measure_churn(tiny));
}

std::uint64_t count_of(const Latencies& latencies) {
  return figures::latency_report(latencies).count;
}

class BenchLatencyWork : public ::testing::Test {
 protected:
  BenchLatencyWork() { discard_coordinator_logs(); }

  const testing::ScratchDirectory scratch_;
  const MemoryWork tiny_{{.block_size = 256, .blocks = 4096, .duration = milliseconds(1)},
                         {scratch_.path()}};
};

TEST_F(BenchLatencyWork, PutsAreTimedWithAndWithoutEviction) {
  EXPECT_GT(measure_whole_put(tiny_), 0);
  EXPECT_EQ(count_of(measure_puts_with_room(tiny_).latencies), tiny_.blocks);
  EXPECT_GE(count_of(measure_puts_that_evict(tiny_).latencies), tiny_.blocks);
}

TEST_F(BenchLatencyWork, LargePutsReplaceASixteenthOfThePool) {
  for (const ReadOrder order : {ReadOrder::kAsPut, ReadOrder::kRandom}) {
    EXPECT_EQ(count_of(measure_large_puts(tiny_, 16 * kKiB, order).latencies), 4);
  }
}

TEST_F(BenchLatencyWork, TheBatchesOfEveryProcessCount) {
  MemoryWork work = tiny_;
  work.blocks = 512;
  const std::uint64_t alone = count_of(measure_batch_copies(work).latencies);
  EXPECT_GT(alone, 0);
  work.processes = 2;
  EXPECT_EQ(count_of(measure_batch_puts(work).latencies), 2 * alone);
}

TEST_F(BenchLatencyWork, EveryCallIsTimed) {
  const CallTimes times = measure_call_times(tiny_);

  EXPECT_GE(count_of(times.put), 2 * tiny_.blocks);
  EXPECT_EQ(count_of(times.get), tiny_.blocks);
  EXPECT_GT(count_of(times.remove), tiny_.blocks / 2);
  EXPECT_GT(count_of(times.remove_group), 0);
}

TEST_F(BenchLatencyWork, TheLockIsWatchedUnderCallsAndUnderACheck) {
  if (usable_cpus() < 2) GTEST_SKIP() << "the watcher needs a CPU of its own";
  EXPECT_NO_THROW(watch_lock_under_calls(tiny_));
  EXPECT_NO_THROW(watch_lock_under_check(tiny_));
}

TEST(BenchLineTransfer, BothProcessesEndAndGiveATime) { EXPECT_GT(measure_line_transfer(), 0); }

TEST(BenchLockWatch, AHoldEndsWhenTheWordChanges) {
  LockWatch watch;
  for (const std::uint64_t word : {0, 7, 7, 7, 9, 0, 0, 7, 0}) watch.saw(word, microseconds(1));

  EXPECT_EQ(count_of(watch.holds), 3);
  EXPECT_EQ(watch.holds.max, 3000);
  EXPECT_EQ(watch.blind_share(), 0);
}

TEST(BenchLockWatch, TimeOffTheCpuIsCountedAsBlindAndDoesNotEndAHold) {
  LockWatch watch;
  watch.saw(7, microseconds(10));
  watch.saw(7, microseconds(970));
  watch.saw(7, microseconds(10));
  watch.saw(0, microseconds(10));

  EXPECT_EQ(count_of(watch.holds), 1);
  EXPECT_EQ(watch.holds.max, 20'000);
  EXPECT_DOUBLE_EQ(watch.blind_share(), 0.97);
}

}  // namespace
}  // namespace spillway::bench
