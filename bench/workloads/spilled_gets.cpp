#include "bench/workloads/spilled_gets.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <numeric>

#include "tools/bench/pools.hpp"
#include "tools/bench/spill_files.hpp"

namespace spillway::bench {
namespace {

constexpr std::uint64_t kSpilledGetsSpan = 256 * kMiB;
constexpr std::uint64_t kSpilledGetsPool = 64 * kMiB;
constexpr Duration kSpilledGetsLimit = std::chrono::seconds(2);
// Neighbours share pages. After so many gets, about one in a hundred would find its page cached.
constexpr std::size_t kBlocksWhileCold = 512;

// The bytes are checked between the two readings of the clock.
Duration time_spilled_get(const Client& client, Payload& payload, const SpilledGets& work,
                          std::span<const BlockId> ids) {
  std::vector<std::string> names;
  for (const BlockId id : ids) names.emplace_back(Name(id).text());
  const GetOptions options{.promote = work.promote};
  std::vector<Result<View>> views;
  views.reserve(1);
  const auto begin = Clock::now();
  if (ids.size() == 1) {
    views.push_back(client.get(names.front(), options));
  } else {
    views = client.get_many(names, options);
  }
  const auto got = Clock::now();
  for (std::size_t at = 0; at < ids.size(); ++at)
    payload.verify(ids[at], work.block_size, views[at]->bytes());
  const auto checked = Clock::now();
  views.clear();
  return (got - begin) + (Clock::now() - checked);
}

}  // namespace

SpilledGetTimes measure_spilled_gets(const SpilledGets& work) {
  const BenchStore store(
      {.memory = one_pool(kSpilledGetsPool), .spill_directories = {work.spill_directory}});
  const WholeConnection<> connection(store.attach());
  Payload payload(work.block_size, 4 * kMiB);
  const std::size_t blocks = kSpilledGetsSpan / work.block_size;
  put_blocks(connection, payload, {.block_size = work.block_size, .blocks = blocks});
  const std::vector<std::string> directories = store.empty_pool(kSpilledGetsPool);
  drop_cached_files(directories);

  const std::vector<BlockId> ids = shuffled_ids(blocks, 0);
  const auto device_bytes = [&] {
    return store.coordinator_usage().device_bytes_read + usage_of(RUSAGE_SELF).device_bytes_read;
  };
  const std::uint64_t read_before = device_bytes();
  SpilledGetTimes times;
  std::vector<Duration> calls;
  std::size_t done = 0;
  for (const auto end = Clock::now() + kSpilledGetsLimit;
       done + work.blocks_per_call <= blocks && Clock::now() < end; done += work.blocks_per_call) {
    if (done % kBlocksWhileCold == 0) drop_clean_pages(directories);
    calls.push_back(time_spilled_get(connection.client(), payload, work,
                                     std::span(ids).subspan(done, work.blocks_per_call)));
    times.calls.record(whole_nanoseconds(calls.back()));
  }
  std::ranges::sort(calls);
  times.median_call_us = seconds(calls[calls.size() / 2]) * 1e6;
  times.mean_block_us = seconds(std::accumulate(calls.begin(), calls.end(), Duration())) * 1e6 /
                        static_cast<double>(done);
  times.p99_call_us = seconds(calls[calls.size() * 99 / 100]) * 1e6;
  times.reached_device = device_bytes() - read_before >= done * work.block_size;
  return times;
}

RandomReadTimes measure_random_reads(const RandomReads& work, const std::string& spill_directory) {
  const std::uint64_t pool = RandomReads::kPool / work.shrink;
  const BenchStore store({.memory = work.roomy ? std::nullopt : std::optional(one_pool(pool)),
                          .spill_directories = {spill_directory}});
  const auto connect = [&] { return WholeConnection<>(store.attach()); };
  run_processes(1, [&](const Participant&) {
    const auto connection = connect();
    Payload payload = work.payload();
    put_blocks(connection, payload, {.block_size = work.block_size, .blocks = work.blocks()});
  });
  if (work.roomy) return time_warm_reads(connect, work, {});
  return time_random_reads(connect, work, store.empty_pool(pool));
}

}  // namespace spillway::bench
