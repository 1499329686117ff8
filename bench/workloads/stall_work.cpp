#include "bench/workloads/stall_work.hpp"

#include <array>
#include <atomic>
#include <ctime>
#include <thread>

#include "shm/coordinator/admin/admin.hpp"
#include "tools/bench/pools.hpp"

namespace spillway::bench {
namespace {

std::uint64_t thread_cpu_ns() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return whole_nanoseconds(std::chrono::seconds(used.tv_sec) +
                           std::chrono::nanoseconds(used.tv_nsec));
}

template <typename Call>
void record_cpu_time(Latencies& latencies, const Call& call) {
  const std::uint64_t begin = thread_cpu_ns();
  call();
  latencies.record(thread_cpu_ns() - begin);
}

CallTimes live_through(const BenchStore& store, const Work& work) {
  constexpr int kSmallGroups = 200;
  constexpr PutOptions kInGroup{.level = Level::kMemoryOnlySer, .group = "pair"};
  const WholeConnection<LongName> loose(store.attach(), kDroppable);
  const WholeConnection<LongName> grouped(loose.client(), kInGroup);
  const std::vector<BlockId> order = shuffled_ids(work.blocks, 0);
  Payload payload(work.block_size);
  CallTimes times;
  BlockId next = 0;
  const auto put = [&](const WholeConnection<LongName>& connection) {
    record_cpu_time(times.put, [&] { connection.put(next, payload.of(next, work.block_size)); });
    ++next;
  };

  while (next < work.blocks) put(loose);
  for (const BlockId id : order) {
    record_cpu_time(times.get, [&] { verify_block(loose, payload, id, work.block_size); });
  }
  while (next < 2 * work.blocks) put(loose);
  if (store.report().counters.evictions < work.blocks) {
    fail(Code::kIo, "the puts did not turn the pool over");
  }
  for (int group = 0; group < kSmallGroups; ++group) {
    put(grouped);
    put(grouped);
    record_cpu_time(times.remove_group, [&] {
      if (loose.client().remove_group(kInGroup.group).value() != 2) {
        fail(Code::kIo, "a group of two blocks was not removed whole");
      }
    });
  }
  for (const BlockId offset : order) {
    const auto id = static_cast<BlockId>(work.blocks + offset);
    if (!loose.client().contains(LongName(id).text())) continue;  // The groups evicted it.
    record_cpu_time(times.remove, [&] { loose.remove(id); });
  }
  return times;
}

}  // namespace

CallTimes measure_call_times(const MemoryWork& work) {
  return live_through(BenchStore(exact_fit(work)), work);
}

LockWatch watch_lock_under_calls(const MemoryWork& work) {
  const LockWatcher watcher;
  const BenchStore store(exact_fit(work));
  const std::function<void()> calls = [&] { live_through(store, work); };
  return watcher.watch(store.name(), {&calls, 1});
}

LockWatch watch_lock_under_check(const MemoryWork& work) {
  const LockWatcher watcher;
  const BenchStore store(exact_fit(work));
  Payload payload(work.block_size);
  const auto filler = fill_pool(store, payload, work, kDroppable);
  read_blocks(filler, payload, shuffled_ids(work.blocks, 0), work.block_size);

  const SharedPages page(sizeof(std::atomic<bool>));
  auto& checked = *page.as<std::atomic<bool>>();
  const auto check = [&] {
    const auto report = coordinator::check_store(store.name()).value();
    if (!report.problems.empty()) fail(Code::kCorrupt, report.problems.front());
    checked = true;
  };
  const auto write = [&] {
    const WholeConnection<LongName> writer(store.attach(), kDroppable);
    for (auto id = static_cast<BlockId>(work.blocks); !checked; ++id) {
      writer.put(id, payload.of(id, work.block_size));
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  };
  return watcher.watch(store.name(), std::array<std::function<void()>, 2>{check, write});
}

}  // namespace spillway::bench
