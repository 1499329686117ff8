#include "tools/bench/memory_work.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <random>
#include <thread>

#include "tools/bench/bench_store.hpp"
#include "tools/hosting/logging.hpp"

namespace spillway::bench {
namespace {

constexpr PutOptions kDroppable{.level = Level::kMemoryOnlySer};

// A pool that the blocks fill exactly, and a directory that is not the limit.
coordinator::StoreConfig exact_fit(const MemoryWork& work) {
  return {.memory = one_pool(work.blocks * alloc::charge_for(work.block_size)),
          .max_blocks = std::max<std::uint64_t>(65'536, work.blocks + work.blocks / 32),
          .spill_directories = work.spill_directories};
}

// Far enough from full that nothing is written ahead of an eviction.
coordinator::StoreConfig ample_room(const MemoryWork& work) {
  coordinator::StoreConfig config = exact_fit(work);
  config.memory = one_pool(std::max(64 * kMiB, 2 * config.memory->on_heap));
  return config;
}

template <typename Workload>
Timing time_with_ample_room(const MemoryWork& work, const Workload& workload) {
  const BenchStore store(ample_room(work));
  const Timing timing = workload([&] { return Connection<>(store.attach()); }, work);
  if (store.report().disk.spilled_blocks != 0) fail(Code::kIo, "an in-memory workload spilled");
  return timing;
}

Connection<LongName> fill_pool(const BenchStore& store, Payload& payload, const Work& work,
                               const PutOptions& options) {
  Connection<LongName> connection(store.attach(), options);
  put_blocks(connection, payload, work);
  if (store.report().blocks != work.blocks) fail(Code::kIo, "the pool did not hold its blocks");
  return connection;
}

double ratio(std::uint64_t numerator, std::uint64_t denominator) {
  return static_cast<double>(numerator) / static_cast<double>(denominator);
}

// Stands in for a store whose only cost is the copy.
class PlainMemory {
 public:
  explicit PlainMemory(const Work& work)
      : block_size_(work.block_size),
        bytes_(static_cast<std::byte*>(std::aligned_alloc(kHugePage, whole_pages(work))),
               &std::free) {
    if (!bytes_) throw std::bad_alloc();
    madvise(bytes_.get(), whole_pages(work), MADV_HUGEPAGE);
    std::memset(bytes_.get(), 1, whole_pages(work));
  }

  void put(BlockId id, std::span<const std::byte> bytes) {
    std::memcpy(bytes_.get() + id * block_size_, bytes.data(), bytes.size());
  }
  template <typename Visitor>
  void read(BlockId id, const Visitor& visit) {
    visit({bytes_.get() + id * block_size_, block_size_});
  }
  void remove(BlockId /*id*/) {}

 private:
  static constexpr std::size_t kHugePage = 2 * kMiB;

  static std::size_t whole_pages(const Work& work) {
    return alloc::round_up(work.blocks * work.block_size, kHugePage);
  }

  std::size_t block_size_;
  std::unique_ptr<std::byte, void (*)(void*)> bytes_;
};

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

double measure_evicting_put(const MemoryWork& work) {
  const BenchStore store(exact_fit(work));
  Payload payload(work.block_size);
  const auto connection = fill_pool(store, payload, work, kDroppable);
  // Otherwise victims would come in the order of their addresses, which flatters a large store.
  for (const BlockId id : shuffled_ids(work.blocks, 0)) {
    verify_block(connection, payload, id, work.block_size);
  }
  auto id = static_cast<BlockId>(work.blocks);
  Timing timing;
  // At least one turnover, so that reordering after those gets is spread as it is in real use.
  while (timing.operations < work.blocks) {
    const Stint stint = repeat_for(work.duration, [&] {
      connection.put(id, payload.of(id, work.block_size));
      ++id;
    });
    timing.operations += stint.operations;
    timing.elapsed += stint.end - stint.begin;
  }
  verify_block(connection, payload, id - 1, work.block_size);
  if (store.report().counters.evictions != timing.operations) {
    fail(Code::kIo, "puts into a full pool did not evict one block each");
  }
  return timing.nanoseconds_each();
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
    times.push_back(run_crew(1, [&](const CrewMember&) {
      const auto begin = Clock::now();
      const Client client = store.attach();
      return Clock::now() - begin;
    })[0]);
  }
  std::ranges::sort(times);
  return seconds(times[kProcesses / 2]) * 1e3;
}

double measure_start(const MemoryWork& work) {
  coordinator::StoreConfig config = exact_fit(work);
  config.max_blocks.reset();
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
