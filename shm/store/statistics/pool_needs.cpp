#include "shm/store/statistics/pool_needs.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "shm/store/stash/totals.hpp"
#include "shm/store/statistics/ghosts.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::store {
namespace {

using segment::PoolNeeds;

// Rows looked at for one sample. A hit in memory is quick, and needs only the resident ones.
constexpr std::uint64_t kResidentRowsWanted = 256;
constexpr std::uint64_t kMostRows = 1024;
constexpr std::uint64_t kRowsAhead = 12;

// What a sampled get asked for.
struct Wanted {
  Id id = kNil;  // None for a ghost.
  std::uint32_t hash = 0;
  Pool pool = Pool::kOnHeap;
  std::uint32_t group = 0;  // As group_hash_of() gives.
  std::uint64_t stamp = 0;
  std::uint64_t put_order = UINT64_MAX;
  double size = 0;
  bool resident = false;
};

// Rows that were taken within one second mostly rise.
std::uint64_t put_order_of(const Segment& segment, Id id) {
  return std::uint64_t{segment.entries[id].sealed_at} << 32U | id;
}

// Bytes of other blocks.
struct Rivals {
  double all = 0;
  double used_since = 0;
  double ahead = 0;  // They would stay in a pool that had no room for the wanted one.

  // With no branch, as these are as hard to foresee as can be.
  void add(double size, bool is_used_since, bool is_ahead) {
    all += size;
    used_since += size * static_cast<int>(is_used_since);
    ahead += size * static_cast<int>(is_ahead);
  }
};

struct Survey {
  Rivals resident;
  Rivals absent;
};

// One row from each of `count` equal stretches. What it reads may be changing, and is only summed.
Survey survey_rows(const Segment& segment, const Wanted& wanted, std::uint64_t seed) {
  const Id end =
      std::min<Id>(segment.control.blocks.high_water + 1, segment.mapped_rows(Table::kBlocks));
  const std::uint64_t rows = end - std::min(end, segment::kFirstBlockRow);
  const bool needs_absent = !wanted.resident || wanted.group != 0;
  const std::uint64_t cached = segment.pool(wanted.pool).cached.blocks();
  const std::uint64_t count = std::min(
      {rows, kMostRows, needs_absent ? rows : kResidentRowsWanted * rows / (cached + 1) + 1});
  const double stretch = static_cast<double>(rows) / static_cast<double>(std::max(count, 1UL));
  const Id group = wanted.id == kNil ? kNil : group_of(segment, wanted.id);
  const bool has_two_pools =
      segment.control.pools[0].ledger.unified != 0 && segment.control.pools[1].ledger.unified != 0;
  std::array<Id, kMostRows> ids;
  for (std::uint64_t index = 0; index < count; ++index) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    const double place = static_cast<double>(index) + static_cast<double>(seed >> 40U) * 0x1p-24;
    ids[index] = segment::kFirstBlockRow + static_cast<Id>(place * stretch);
  }
  Survey survey;
  for (std::uint64_t index = 0; index < count; ++index) {
    const Id soon = ids[std::min(index + kRowsAhead, count - 1)];
    __builtin_prefetch(&segment.keys[soon]);
    __builtin_prefetch(&segment.stamps[soon]);
    if (needs_absent) __builtin_prefetch(&segment.entries[soon]);
    if (wanted.group != 0) __builtin_prefetch(&segment.eviction_flags[soon]);
    const Id id = ids[index];
    const BlockState state{segment.keys[id].state.load(std::memory_order_relaxed)};
    const bool resident = state.has(BlockState::kResident);
    if (!state.has(BlockState::kVisible) || id == wanted.id || (!resident && !needs_absent))
      continue;
    if (!resident || has_two_pools) {
      const BlockEntry& entry = segment.entries[id];
      if (entry.pool != wanted.pool || entry.level == Level::kDiskOnly) continue;
    }
    const bool used_since = segment.stamps[id].load(std::memory_order_relaxed) > wanted.stamp;
    const bool is_of_its_group =
        wanted.group != 0 && (group != kNil ? group_of(segment, id) == group
                                            : group_hash_of(segment, id) == wanted.group);
    (resident ? survey.resident : survey.absent)
        .add(stretch * static_cast<double>(segment.keys[id].extent.size()), used_since,
             is_of_its_group ? put_order_of(segment, id) < wanted.put_order : used_since);
  }
  return survey;
}

// A group's ghosts were refused in turn, again and again, so any fixed order will do for them.
Rivals with_ghosts(const Segment& segment, const Wanted& wanted, Rivals absent) {
  if (segment.control.activity.ghost_hash_limit == 0) return absent;
  const segment::Ghosts& ghosts = segment.control.activity.ghosts;
  const double names = names_per_ghost(segment);
  for (std::size_t row = 0; row < ghosts.rows.size(); ++row) {
    const segment::Ghosts::Ghost& ghost = ghosts.rows[row];
    const std::uint32_t hash = ghosts.hashes[row];
    if (hash == 0 || hash == wanted.hash || !may_have_ghost(segment, hash) ||
        ghost.pool != wanted.pool) {
      continue;
    }
    const bool used_since = ghost.stamp > wanted.stamp;
    const bool is_of_its_group = wanted.group != 0 && ghost.group == wanted.group;
    absent.add(names * static_cast<double>(ghost.size), used_since,
               is_of_its_group ? wanted.id == kNil && hash < wanted.hash : used_since);
  }
  return absent;
}

struct Need {
  double bytes;
  double without_groups;
  double pool_bytes;
};

// The pool's own totals stand in for the sum over its resident rows. So at the present size the
// result agrees with what the get found, whatever the error of the sample.
Need need_of(const Segment& segment, const Wanted& wanted, std::uint64_t seed) {
  Survey survey = survey_rows(segment, wanted, seed);
  if (!wanted.resident || wanted.group != 0)
    survey.absent = with_ghosts(segment, wanted, survey.absent);
  const alloc::Ledger& ledger = segment.pool(wanted.pool).ledger;
  const auto pool_bytes = static_cast<double>(ledger.unified);
  const double others =
      std::max(0.0, static_cast<double>(ledger.storage) - (wanted.resident ? wanted.size : 0) -
                        static_cast<double>(unspent_credit(segment, wanted.pool)));
  const double scale = survey.resident.all == 0 ? 0 : others / survey.resident.all;
  const double least = static_cast<double>(ledger.execution) + wanted.size;
  const double bytes = wanted.resident ? std::min(least + scale * survey.resident.ahead, pool_bytes)
                                       : least + others + survey.absent.ahead;
  if (wanted.group == 0 || survey.resident.all == 0) return {bytes, bytes, pool_bytes};
  return {bytes, least + scale * survey.resident.used_since + survey.absent.used_since, pool_bytes};
}

void record(const Sample& sample, const Wanted& wanted, const Need& need) {
  PoolNeeds& needs = sample.period.pools[static_cast<std::size_t>(wanted.pool)];
  const auto outcome = static_cast<std::size_t>(sample.outcome);
  // Less a little, so that rounding does not push an exact fit into the next bin.
  const double steps = PoolNeeds::kStepsPerDoubling *
                       std::log2(std::max(need.bytes, 1.0) / static_cast<double>(needs.pool_bytes));
  const double bin = std::max(0.0, std::ceil(steps - 1e-9) + PoolNeeds::kBinOfThePool);
  if (bin < PoolNeeds::kBins)
    needs.bins[outcome][static_cast<std::size_t>(bin)].add_among_other_writers(sample.weight);
  if (wanted.group == 0) needs.in_no_group[outcome].add_among_other_writers(sample.weight);
  if (need.without_groups > need.pool_bytes) return;
  needs.hits_without_groups[outcome].add_among_other_writers(sample.weight);
  if (need.bytes > need.pool_bytes) needs.stale_group = wanted.group;
}

}  // namespace

void record_need_of_block(const Segment& segment, const Sample& sample, Id id, Promotes promotes) {
  const BlockEntry& entry = segment.entries[id];
  if (!traits(entry.level).memory)
    return sample.period.disk_only.add_among_other_writers(sample.weight);
  const Wanted wanted{.id = id,
                      .hash = hash_of(segment, id),
                      .pool = entry.pool,
                      .group = group_hash_of(segment, id),
                      .stamp = segment.stamps[id].load(std::memory_order_relaxed),
                      .put_order = put_order_of(segment, id),
                      .size = static_cast<double>(segment.keys[id].extent.size()),
                      .resident = sample.outcome == Outcome::kMemoryHit};
  const Need need = need_of(segment, wanted, sample.number);
  if (promotes == Promotes::kNo && need.bytes <= need.pool_bytes)
    return sample.period.unpromoted.add_among_other_writers(sample.weight);
  record(sample, wanted, need);
}

void record_need_of_ghost(const Segment& segment, const Sample& sample, std::size_t row) {
  const segment::Ghosts& ghosts = segment.control.activity.ghosts;
  const segment::Ghosts::Ghost& ghost = ghosts.rows[row];
  const Wanted wanted{.hash = ghosts.hashes[row],
                      .pool = ghost.pool,
                      .group = ghost.group,
                      .stamp = ghost.stamp,
                      .size = static_cast<double>(ghost.size)};
  record(sample, wanted, need_of(segment, wanted, sample.number));
}

}  // namespace spillway::store
