#include "bench/workloads/sizing_work.hpp"

#include <sys/mman.h>

#include <atomic>
#include <thread>

#include "shm/segment/memory/backing.hpp"
#include "tools/bench/pools.hpp"

namespace spillway::bench {
namespace {

Work grown_blocks(std::uint64_t shrink) { return {.block_size = kMiB, .blocks = 2048 / shrink}; }

class AnonymousMemory {
 public:
  AnonymousMemory(std::size_t size, int sharing)
      : size_(size),
        start_(::mmap(nullptr, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0)) {
    if (start_ == MAP_FAILED) throw std::bad_alloc();
    ::madvise(start_, size, MADV_HUGEPAGE);
  }
  AnonymousMemory(const AnonymousMemory&) = delete;
  AnonymousMemory& operator=(const AnonymousMemory&) = delete;
  ~AnonymousMemory() { ::munmap(start_, size_); }

  std::byte* bytes() const { return static_cast<std::byte*>(start_); }
  void put(BlockId id, std::span<const std::byte> block) const {
    std::memcpy(bytes() + id * block.size(), block.data(), block.size());
  }

 private:
  std::size_t size_;
  void* start_;
};

template <typename Connection>
Measured time_filling(const Connection& connection, const Work& work) {
  Payload payload(work.block_size);
  Measured measured;
  const auto begin = Clock::now();
  auto last = begin;
  for (BlockId id = 0; id < work.blocks; ++id) {
    connection.put(id, payload.of(id, work.block_size));
    const auto before = std::exchange(last, Clock::now());
    measured.latencies.record(whole_nanoseconds(last - before));
  }
  measured.value = mib_per_second(work.blocks * work.block_size, last - begin);
  return measured;
}

Duration time_until(const std::function<bool()>& holds) {
  const auto begin = Clock::now();
  while (!holds()) {
    if (Clock::now() - begin > 4 * kDefaultTimeout) fail(Code::kTimedOut, "the pool kept its size");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return Clock::now() - begin;
}

void verify_all(const WholeConnection<>& connection, const Work& work) {
  Payload payload(work.block_size);
  for (BlockId id = 0; id < work.blocks; ++id)
    verify_block(connection, payload, id, work.block_size);
}

}  // namespace

GrowthFigures measure_growth(const std::string& spill_directory, std::uint64_t shrink) {
  const Work work = grown_blocks(shrink);
  const std::uint64_t total = work.blocks * work.block_size;
  const auto first_touch = [&] { return time_filling(AnonymousMemory(total, MAP_PRIVATE), work); };
  GrowthFigures figures;
  first_touch();  // A virtual machine's host must back these pages too, once.
  figures.first_touch = first_touch();
  const BenchStore store({.spill_directories = {spill_directory}});
  const std::uint64_t empty = store.report().segment_bytes;
  figures.empty_mib = static_cast<double>(empty) / kMiB;
  const WholeConnection<> connection(store.attach());
  figures.fill = time_filling(connection, work);
  if (store.report().counters.evictions != 0) fail(Code::kNoMemory, "the machine is too small");
  verify_all(connection, work);
  for (BlockId id = 0; id < work.blocks; ++id) connection.remove(id);
  figures.seconds_to_return =
      seconds(time_until([&] { return store.report().segment_bytes <= empty + total / 10; }));
  return figures;
}

GivingWay measure_giving_way(const std::string& spill_directory, std::uint64_t shrink) {
  const Work work = grown_blocks(shrink);
  const std::uint64_t total = work.blocks * work.block_size;
  const AnonymousMemory shared(sizeof(std::atomic<bool>), MAP_SHARED);
  auto& is_short = *new (shared.bytes()) std::atomic<bool>(false);
  coordinator::StoreConfig config{.spill_directories = {spill_directory}};
  config.spare_memory = [&] {
    return is_short ? -static_cast<std::int64_t>(total) : segment::spare_memory();
  };
  const BenchStore store(config);
  const WholeConnection<> connection(store.attach());
  const auto give_way = [&] {
    const std::uint64_t before = store.report().on_heap.backed;
    std::uint64_t after = before;
    is_short = true;
    const Duration time =
        time_until([&] { return (after = store.report().on_heap.backed) <= before / 2; });
    time_until([&] { return store.report().on_heap.storage_used <= total / 4; });
    is_short = false;
    time_until([&] { return store.report().on_heap.unified > total; });
    store.drain();
    verify_all(connection, work);
    return mib_per_second(before - after, time);
  };
  time_filling(connection, work);
  const double unwritten = give_way();
  return {unwritten, give_way()};
}

// In turns, and by the median, as the machine's drift is far larger than the difference.
SteadyFigures measure_steady_state(const std::string& spill_directory) {
  constexpr std::size_t kRounds = 201;
  const MemoryWork work{small_blocks(), {spill_directory}};
  const std::array stores{BenchStore({.spill_directories = {spill_directory}}),
                          BenchStore(ample_room(work))};
  const PutOptions replacing{.replace = true};
  const std::array connections{WholeConnection<>(stores[0].attach(), replacing),
                               WholeConnection<>(stores[1].attach(), replacing)};
  const std::vector<BlockId> order = shuffled_ids(work.blocks, 0);
  Payload payload(work.block_size);
  std::array<std::vector<Duration>, 2> puts;
  std::array<std::vector<Duration>, 2> gets;
  for (std::size_t turn = 0; turn < 2 * kRounds; ++turn) {
    const WholeConnection<>& connection = connections[turn % 2];
    const auto begin = Clock::now();
    put_blocks(connection, payload, work);
    const auto middle = Clock::now();
    for (const BlockId id : order) check_size(connection, id, work.block_size);
    gets[turn % 2].push_back(Clock::now() - middle);
    puts[turn % 2].push_back(middle - begin);
  }
  for (const WholeConnection<>& connection : connections) verify_all(connection, work);
  const auto median = [&](std::vector<Duration>& rounds) {
    std::ranges::sort(rounds);
    return Timing{work.blocks, rounds[kRounds / 2]}.nanoseconds_each();
  };
  return {{median(puts[0]), median(gets[0])}, {median(puts[1]), median(gets[1])}};
}

}  // namespace spillway::bench
