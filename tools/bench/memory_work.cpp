#include "tools/bench/memory_work.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>

#include "tools/bench/plain_memory.hpp"
#include "tools/bench/pools.hpp"
#include "tools/hosting/logging.hpp"

namespace spillway::bench {
namespace {

template <typename Workload>
Timing time_with_ample_room(const MemoryWork& work, const Workload& workload) {
  const BenchStore store(ample_room(work));
  const Timing timing = workload([&] { return Connection<>(store.attach()); }, work);
  if (store.report().disk.spilled_blocks != 0) fail(Code::kIo, "an in-memory workload spilled");
  return timing;
}

double ratio(std::uint64_t numerator, std::uint64_t denominator) {
  return static_cast<double>(numerator) / static_cast<double>(denominator);
}

// A cache in front of twice as much data as it holds: read a random block, and put it on a miss.
class Churner {
 public:
  Churner(Client client, const Work& work)
      : connection_(std::move(client), kDroppable), payload_(work.block_size * kLargestToMedian) {
    const auto median = static_cast<double>(work.block_size);
    std::lognormal_distribution<double> size(std::log(median), 1.0);
    for (std::uint64_t bytes = 0; bytes < 2 * work.blocks * work.block_size;) {
      sizes_.push_back(std::clamp(static_cast<std::size_t>(size(random_)), Payload::kMinBlockSize,
                                  work.block_size * kLargestToMedian));
      bytes += sizes_.back();
    }
  }

  // Returns how many bytes were put, which is `at_least` and part of a block.
  std::uint64_t churn(std::uint64_t at_least) {
    std::uint64_t put = 0;
    while (put < at_least) {
      const auto id = static_cast<BlockId>(random_() % sizes_.size());
      const Result<View> view = connection_.client().get(Name(id).text());
      if (view.code() == Code::kNotFound) {
        connection_.put(id, payload_.of(id, sizes_[id]));
        put += sizes_[id];
      } else {
        payload_.verify(id, sizes_[id], view->bytes());
      }
    }
    return put;
  }

 private:
  static constexpr std::size_t kLargestToMedian = 64;

  Connection<> connection_;
  Payload payload_;
  std::mt19937_64 random_;
  std::vector<std::size_t> sizes_;
};

}  // namespace

void discard_coordinator_logs() { tools::start_logging({.file = "/dev/null"}).throw_if_error(); }

double measure_get(const MemoryWork& work) {
  const auto workload = [](const auto&... arguments) { return time_gets(arguments...); };
  return time_with_ample_room(work, workload).nanoseconds_each();
}

double measure_put(const MemoryWork& work) {
  const auto workload = [](const auto&... arguments) { return time_puts(arguments...); };
  return time_with_ample_room(work, workload).nanoseconds_each();
}

double measure_whole_put(const MemoryWork& work) {
  const BenchStore store(ample_room(work));
  return time_puts([&] { return WholeConnection<>(store.attach()); }, work).nanoseconds_each();
}

double measure_p99(Call call, const MemoryWork& work) {
  const BenchStore store(ample_room(work));
  return p99_of(call, [&] { return WholeConnection<>(store.attach()); }, work);
}

double measure_put_and_remove(const MemoryWork& work) {
  const auto workload = [](const auto&... arguments) {
    return time_puts_and_removes(arguments...);
  };
  return time_with_ample_room(work, workload).nanoseconds_each();
}

double measure_get_when_full(const MemoryWork& work) {
  const BenchStore store(exact_fit(work));
  const auto connect = [&] { return Connection<LongName>(store.attach(), kDroppable); };
  return time_gets(connect, work).nanoseconds_each();
}

double measure_refused_put(const MemoryWork& work) {
  const BenchStore store(exact_fit(work));
  Payload payload(work.block_size);
  constexpr PutOptions kOneGroup{.level = Level::kMemoryOnlySer, .group = "everything"};
  const Client client = fill_pool(store, payload, work, kOneGroup).client();
  auto id = static_cast<BlockId>(work.blocks);
  const Stint stint = repeat_for(work.duration, [&] {
    const Result<Writer> writer = client.create(LongName(id++).text(), work.block_size, kOneGroup);
    if (writer.code() == Code::kNoMemory) return;
    writer.status().throw_if_error();
    fail(Code::kIo, "a put was admitted although its own group fills the pool");
  });
  return together({&stint, 1}).nanoseconds_each();
}

double measure_first_puts(const MemoryWork& work) {
  const auto workload = [](const auto&... arguments) { return time_first_puts(arguments...); };
  return mib_per_second(work.blocks * work.block_size,
                        time_with_ample_room(work, workload).elapsed);
}

double measure_memcpy(const MemoryWork& work) {
  return mib_per_second(work.blocks * work.block_size,
                        time_first_puts([&] { return PlainMemory(work); }, work).elapsed);
}

double measure_churn(const MemoryWork& work) {
  const BenchStore store(exact_fit(work));
  const std::uint64_t pool = store.report().on_heap.unified;
  Churner churner(store.attach(), work);
  churner.churn(3 * pool);  // Fills the pool, and lets it fragment.
  const std::uint64_t moved_before = store.report().counters.compacted_bytes;
  const std::uint64_t put = churner.churn(3 * pool);
  return ratio(store.report().counters.compacted_bytes - moved_before, put);
}

double measure_control_memory(const MemoryWork& work) {
  const BenchStore store(exact_fit(work));
  Payload payload(work.block_size);
  fill_pool(store, payload, work, kDroppable);
  return ratio(store.report().control_bytes, work.blocks);
}

double measure_attach(const MemoryWork& work) {
  constexpr std::size_t kProcesses = 21;
  const BenchStore store(exact_fit(work));
  std::vector<Duration> times;
  while (times.size() < kProcesses) {
    times.push_back(collect_from_processes(1, [&](const Participant&) {
      const auto begin = Clock::now();
      const Client client = store.attach();
      return Clock::now() - begin;
    })[0]);
  }
  std::ranges::sort(times);
  return seconds(times[kProcesses / 2]) * 1e3;
}

double measure_start(const MemoryWork& work) {
  const coordinator::StoreConfig config = exact_fit(work);
  BenchStore(config).attach();  // A virtual machine is slow to touch memory for the first time.
  const auto begin = Clock::now();
  const BenchStore store(config);
  const Client client = store.attach();
  return seconds(Clock::now() - begin) * 1e3;
}

double measure_idle_wakeups(const MemoryWork& work) {
  const BenchStore store(ample_room(work));
  Payload payload(work.block_size);
  const auto connection = fill_pool(store, payload, work, {});
  std::this_thread::sleep_for(work.duration);  // Lets start-up and that work die down.
  const Duration watch = 4 * work.duration;
  const std::uint64_t before = store.coordinator_usage().context_switches;
  std::this_thread::sleep_for(watch);
  // A thread that ends takes its count with it, and has woken to do so.
  const std::uint64_t after = store.coordinator_usage().context_switches;
  return static_cast<double>(after >= before ? after - before : 1) / seconds(watch);
}

}  // namespace spillway::bench
