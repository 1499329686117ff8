#include "bench/workloads/batch_work.hpp"

#include <algorithm>
#include <array>
#include <thread>

#include "tools/bench/plain_memory.hpp"
#include "tools/bench/pools.hpp"

namespace spillway::bench {
namespace {

constexpr std::size_t kBatch = 256;
constexpr std::size_t kBatchRounds = 32;

// One process's blocks, made before the timing. Every batch is copied from the same 256 buffers.
struct Batches {
  Batches(const Work& work, std::size_t rank)
      : first(static_cast<BlockId>(rank * work.blocks)), sources(kBatch) {
    Payload payload(work.block_size);
    for (BlockId i = 0; i < kBatch; ++i) {
      const std::span<const std::byte> bytes = payload.of(first + i, work.block_size);
      sources[i].assign(bytes.begin(), bytes.end());
    }
    for (BlockId i = 0; i < work.blocks; ++i) names.emplace_back(first + i);
    for (BlockId i = 0; i < work.blocks; ++i)
      blocks.push_back({names[i].text(), sources[i % kBatch]});
  }
  Batches(const Batches&) = delete;
  Batches& operator=(const Batches&) = delete;

  BlockId first;
  std::vector<std::vector<std::byte>> sources;
  std::vector<Name> names;
  std::vector<NamedBytes> blocks;
};

void put_batch(const Connection<>& connection, BlockId /*first*/,
               std::span<const NamedBytes> batch) {
  for (const Status& status : connection.client().put_many(batch)) status.throw_if_error();
}

void put_batch(PlainMemory& memory, BlockId first, std::span<const NamedBytes> batch) {
  for (const NamedBytes& block : batch) memory.put(first++, block.bytes);
}

// A round takes milliseconds, so a barrier that slept would start the processes too far apart.
void meet(const Participant& member, std::size_t meeting) {
  member.ready->fetch_add(1);
  while (member.ready->load() < meeting * member.process_count) std::this_thread::yield();
}

struct BatchRounds {
  std::array<Stint, kBatchRounds> stints = {};
  Latencies latencies = {};
};

template <typename Target>
Stint put_batches(Target& target, const Batches& batches, Latencies& latencies) {
  Stint stint;
  for (BlockId at = 0; at < batches.blocks.size(); at += kBatch) {
    const auto batch = std::span(batches.blocks).subspan(at, kBatch);
    record_time(latencies, [&] { put_batch(target, batches.first + at, batch); });
    ++stint.operations;
  }
  stint.end = Clock::now();
  return stint;
}

template <typename Target>
void check_and_remove(Target& target, const Batches& batches) {
  BlockId id = batches.first;
  for (const NamedBytes& block : batches.blocks) {
    target.read(id, [&](std::span<const std::byte> found) {
      if (found.size() != block.bytes.size() ||
          std::memcmp(found.data(), block.bytes.data(), found.size()) != 0) {
        fail(Code::kCorrupt, "a block of a batch came back with other bytes than were put");
      }
    });
    target.remove(id++);
  }
}

template <typename Connect>
Measured time_batches(const Connect& connect, const Work& work) {
  if (work.blocks % kBatch != 0) fail(Code::kInvalidArgument, "the blocks must be whole batches");
  const std::vector<BatchRounds> processes =
      collect_from_processes(work.processes, [&](const Participant& member) {
        auto target = connect();
        const Batches batches(work, member.rank);
        std::size_t meetings = 0;
        const auto round = [&](Latencies& latencies) {
          meet(member, ++meetings);
          const Stint stint = put_batches(target, batches, latencies);
          meet(member, ++meetings);  // So that nobody's removes compete with timed puts.
          check_and_remove(target, batches);
          return stint;
        };
        Latencies warm_up = {};
        round(warm_up);
        BatchRounds rounds;
        for (Stint& stint : rounds.stints) stint = round(rounds.latencies);
        return rounds;
      });

  Timing total;
  for (std::size_t round = 0; round < kBatchRounds; ++round) {
    std::vector<Stint> stints;
    stints.reserve(processes.size());
    for (const BatchRounds& member : processes) stints.push_back(member.stints[round]);
    const Timing timing = together(stints);
    total.operations += timing.operations;
    total.elapsed += timing.elapsed;
  }
  Measured measured{.value = total.nanoseconds_each()};
  for (const BatchRounds& member : processes) measured.latencies.add(member.latencies);
  return measured;
}

}  // namespace

Measured measure_batch_puts(const MemoryWork& work) {
  MemoryWork all = work;
  all.blocks *= work.processes;
  const BenchStore store(ample_room(all));
  const Measured measured = time_batches([&] { return Connection<>(store.attach()); }, work);
  if (store.report().disk.spilled_blocks != 0) fail(Code::kIo, "an in-memory workload spilled");
  return measured;
}

Measured measure_batch_copies(const MemoryWork& work) {
  Work all = work;
  all.blocks *= work.processes;
  return time_batches([&] { return PlainMemory(all); }, work);
}

}  // namespace spillway::bench
