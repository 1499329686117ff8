#include "tools/bench/spill_workers.hpp"

#include <algorithm>
#include <thread>

#include "tools/bench/common_work.hpp"

namespace spillway::bench {
namespace {

constexpr std::uint64_t kEmptyPoolSamples = 1000;
constexpr std::uint64_t kMaxPrefetch = 64 * kMiB;

}  // namespace

BlockId SpillWorker::id_of(std::uint64_t nth) const {
  return static_cast<BlockId>(nth * member_.process_count + member_.rank);
}

std::uint64_t SpillWorker::share_of(std::uint64_t blocks) const {
  return share_among(blocks, member_.rank, member_.process_count);
}

bool SpillWorker::pace(const Stint& stint) const {
  const SpillWork& work = plan_.work;
  Duration due = Clock::now() - stint.begin;
  if (work.rate != 0) {
    const auto offered = static_cast<double>(id_of(stint.operations) * work.block_size);
    const std::chrono::duration<double> at_that_rate(offered / static_cast<double>(work.rate));
    due = std::max(due, std::chrono::duration_cast<Duration>(at_that_rate));
  }
  if (work.duration != Duration::zero() && due >= work.duration) return false;
  if (work.rate != 0) std::this_thread::sleep_until(stint.begin + due);
  return true;
}

void SpillWorker::timed_put(BlockId id, PutRecord& record) {
  const std::span<const std::byte> bytes = payload_.of(id, plan_.work.block_size);
  const auto begin = Clock::now();
  Result<Writer> writer = connection_.client().create(Name(id).text(), bytes.size());
  const auto admitted = Clock::now();
  std::memcpy(writer->bytes().data(), bytes.data(), bytes.size());
  writer->seal().throw_if_error();
  record.stint.end = Clock::now();
  ++record.stint.operations;
  record.stall.record(whole_nanoseconds(admitted - begin));
  record.whole.record(whole_nanoseconds(record.stint.end - begin));
}

void SpillWorker::verify(BlockId id) {
  verify_block(connection_, payload_, id, plan_.work.block_size);
}

PutRecord SpillWorker::put_into_empty_pool() {
  const std::uint64_t share = share_of(std::min(kEmptyPoolSamples, plan_.timed_blocks));
  const std::uint64_t kept = plan_.pool_blocks / 2 / member_.process_count;
  member_.await_start();
  PutRecord record;
  std::uint64_t oldest = 0;
  for (std::uint64_t nth = 0; nth < share && pace(record.stint); ++nth) {
    timed_put(id_of(nth), record);
    if (nth + 1 - oldest == kept) connection_.remove(id_of(oldest++));
  }
  while (oldest < record.stint.operations) connection_.remove(id_of(oldest++));
  return record;
}

PutRecord SpillWorker::fill_pool() {
  PutRecord record;
  for (std::uint64_t nth = 0; nth < share_of(plan_.pool_blocks); ++nth) {
    timed_put(id_of(nth), record);
  }
  return record;
}

PutRecord SpillWorker::put_into_full_pool() {
  const std::uint64_t end = share_of(plan_.pool_blocks + plan_.timed_blocks);
  member_.await_start();
  PutRecord record;
  for (std::uint64_t nth = share_of(plan_.pool_blocks); nth < end && pace(record.stint); ++nth) {
    timed_put(id_of(nth), record);
    if (nth >= plan_.kept_per_worker) connection_.remove(id_of(nth - plan_.kept_per_worker));
  }
  return record;
}

Stint SpillWorker::read_with_prefetch(const std::vector<BlockId>& ids) {
  const std::uint64_t share = share_of(ids.size());
  const std::uint64_t depth =
      std::max<std::uint64_t>(1, std::min(kMaxPrefetch, plan_.pool / 4) / member_.process_count /
                                     alloc::charge_for(plan_.work.block_size));
  const std::uint64_t batch = std::max<std::uint64_t>(1, depth / 8);
  std::vector<std::string> names;
  member_.await_start();
  Stint stint;
  for (std::uint64_t asked = 0; stint.operations < share; ++stint.operations) {
    if (stint.operations % batch == 0) {
      names.clear();
      for (; asked < std::min(share, stint.operations + depth); ++asked) {
        names.emplace_back(Name(ids[id_of(asked)]).text());
      }
      connection_.client().prefetch(names).status().throw_if_error();
    }
    verify(ids[id_of(stint.operations)]);
  }
  stint.end = Clock::now();
  return stint;
}

Stint SpillWorker::read_for(Duration limit, const std::vector<BlockId>& ids) {
  const std::uint64_t share = share_of(ids.size());
  member_.await_start();
  Stint stint;
  for (stint.end = stint.begin; stint.operations < share && stint.end - stint.begin < limit;) {
    verify(ids[id_of(stint.operations++)]);
    stint.end = Clock::now();
  }
  return stint;
}

std::vector<BlockId> blocks_left(const SpillPlan& plan, const std::vector<PutRecord>& records) {
  std::vector<BlockId> ids;
  for (std::uint64_t rank = 0; rank < records.size(); ++rank) {
    const std::uint64_t end =
        share_among(plan.pool_blocks, rank, records.size()) + records[rank].stint.operations;
    for (std::uint64_t nth = end - std::min(end, plan.kept_per_worker); nth < end; ++nth) {
      ids.push_back(static_cast<BlockId>(nth * records.size() + rank));
    }
  }
  std::ranges::sort(ids);
  return ids;
}

}  // namespace spillway::bench
