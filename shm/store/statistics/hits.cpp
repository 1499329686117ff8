#include "shm/store/statistics/hits.hpp"

#include <algorithm>
#include <bit>
#include <ctime>

#include "shm/store/expiry/times.hpp"
#include "shm/store/statistics/ghosts.hpp"
#include "shm/store/statistics/pool_needs.hpp"

namespace spillway::store {
namespace {

using segment::Activity;
using segment::Period;

// Some 50 ms of the TSC.
constexpr std::uint64_t kTicksBetweenLooks = std::uint64_t{1} << 27U;
// Samples take microseconds. So after each round of them, sampling is halved if they took more than
// a hundredth of that round's time.
constexpr std::uint64_t kSamplesPerRound = 256;
constexpr std::uint64_t kTimePerWork = 100;
constexpr std::uint64_t kShortestRoundMs = 250;
constexpr std::uint64_t kSamplesPerPeriod = 1024;

void clear(Period& period) {
  for (segment::Counter& sampled : period.sampled) sampled.set(0);
  period.disk_only.set(0);
  period.unpromoted.set(0);
  for (segment::PoolNeeds& needs : period.pools) {
    for (std::size_t outcome = 0; outcome < segment::kOutcomes; ++outcome) {
      for (segment::Counter& bin : needs.bins[outcome]) bin.set(0);
      needs.hits_without_groups[outcome].set(0);
      needs.in_no_group[outcome].set(0);
    }
    needs.stale_group = 0;
  }
}

// Whoever finds the last one over does all of this, so a kill leaves nothing undone. Those who do
// it at once write nearly the same.
[[gnu::noinline]] void begin_period(const Segment& segment, std::uint64_t last, std::uint64_t now) {
  Activity& activity = segment.control.activity;
  Period& period = activity.period(last + 1);
  const GetCounts gets = all_gets(segment);
  if (activity.periods_begun != last) return;
  const bool was_idle = now - activity.period(last).began > 6 * Period::kSeconds;
  const segment::ByOutcome<std::uint64_t> before{gets.memory_hits, gets.disk_hits, gets.misses};
  for (std::size_t outcome = 0; outcome < segment::kOutcomes; ++outcome) {
    period.gets_before[outcome].set(before[outcome]);
    // Sampling thins out by itself, and here it thickens again when gets have become few.
    const std::uint64_t lately =
        was_idle ? 0 : before[outcome] - activity.period(last).gets_before[outcome];
    activity.sampling_shift[outcome] = static_cast<std::uint8_t>(std::min<std::uint64_t>(
        activity.sampling_shift[outcome], std::bit_width(lately / kSamplesPerPeriod)));
  }
  period.began.set(now);
  for (std::size_t pool = 0; pool < period.pools.size(); ++pool)
    period.pools[pool].pool_bytes.set(segment.control.pools[pool].ledger.unified);
  clear(period);
  activity.periods_begun.compare_exchange_strong(last, last + 1);
}

void keep_period_current(const Segment& segment) {
  Activity& activity = segment.control.activity;
  const auto now = static_cast<std::uint64_t>(std::time(nullptr));
  if (now == activity.last_get_at) return;
  const std::uint64_t last = activity.periods_begun;
  // A clock that was set back makes this wrap, and so ends the period too.
  if (now - activity.period(last).began >= Period::kSeconds) begin_period(segment, last, now);
  activity.last_get_at.set(now);
}

// `among` is how many gets each of those that could be sampled stands for.
template <typename Record>
[[gnu::noinline]] void take_sample(const Segment& segment, Outcome outcome, double among,
                                   Record record) {
  const segment::Clock::time_point began = segment::Clock::now();
  Activity& activity = segment.control.activity;
  const auto index = static_cast<std::size_t>(outcome);
  const std::uint8_t shift = activity.sampling_shift[index];
  const std::uint64_t number = ++activity.samples[index];
  if (number % kSamplesPerRound == 0) {
    const std::uint64_t now = unix_milliseconds();
    const std::uint64_t due_ms =
        activity.round_work_ns[index].exchange(0) * kTimePerWork / 1'000'000;
    if (now - activity.round_began_ms[index] < std::max(kShortestRoundMs, due_ms))
      activity.sampling_shift[index] = shift + 1;
    activity.round_began_ms[index] = now;
  }
  const auto weight = static_cast<std::uint64_t>(std::ldexp(among * kWeightOfAGet, shift));
  Period& period = activity.period(activity.periods_begun);
  period.sampled[index].add_among_other_writers(weight);
  record(Sample{period, outcome, weight, number});
  // Anything longer was a wait for a processor.
  const auto work = std::min<std::chrono::nanoseconds>(segment::Clock::now() - began,
                                                       std::chrono::microseconds(200));
  activity.round_work_ns[index] += static_cast<std::uint64_t>(work.count());
}

}  // namespace

// Stamps from a counter say nothing of the time, so with those every get looks.
void look_at_the_clock(const Segment& segment, std::uint64_t stamp) {
  keep_period_current(segment);
  if (segment.shape.stamps_from_tsc != 0)
    segment.control.activity.clock_due = stamp + kTicksBetweenLooks;
}

std::uint64_t sample_memory_hit(const Segment& segment, Id id) {
  take_sample(segment, Outcome::kMemoryHit, 1, [&](const Sample& sample) {
    record_need_of_block(segment, sample, id, Promotes::kYes);
  });
  return next_stamp(segment);
}

void count_disk_hit(const Segment& segment, Id slot, const Found& block, Promotes promotes) {
  segment::GroupHits* group = group_hits_of(segment, slot, block);
  auto& counter = group != nullptr ? group->disk : segment.slots[slot].disk_hits;
  std::uint64_t stamp = stamp_for_a_get(segment);
  if (is_sampled(segment, Outcome::kDiskHit, &counter, counter++)) {
    take_sample(segment, Outcome::kDiskHit, 1, [&](const Sample& sample) {
      record_need_of_block(segment, sample, block.id, promotes);
    });
    stamp = next_stamp(segment);
  }
  segment.stamps[block.id].store(stamp, std::memory_order_relaxed);
}

void count_miss(const Segment& segment, Id slot, const Name& name) {
  keep_period_current(segment);
  auto& counter = segment.slots[slot].misses;
  if (!is_sampled(segment, Outcome::kMiss, &counter, counter++)) return;
  if (segment.control.activity.ghost_hash_limit != 0 && !may_have_ghost(segment, name.hash)) return;
  take_sample(segment, Outcome::kMiss, names_per_ghost(segment), [&](const Sample& sample) {
    if (const std::optional<std::size_t> ghost = find_ghost(segment, name.hash))
      record_need_of_ghost(segment, sample, *ghost);
  });
}

GetCounts hits_in_row(const Segment& segment, Id group) {
  GetCounts hits;
  const Id stripes = std::min<Id>(segment.control.slot_limit, segment::kStripes);
  for (Id stripe = 0; stripe < stripes; ++stripe) {
    const segment::GroupHits& cell = segment.group_hits[segment::GroupHits::index(group, stripe)];
    hits.memory_hits += cell.memory.load(std::memory_order_relaxed);
    hits.disk_hits += cell.disk.load(std::memory_order_relaxed);
  }
  return hits;
}

GetCounts gets_in_no_group(const Segment& segment) {
  GetCounts gets;
  const Id slots = std::min(segment.control.slot_limit.load(), segment.layout.slot_count);
  for (Id id = segment::kFirstWorkerSlot; id < slots; ++id) {
    gets.memory_hits += segment.slots[id].memory_hits;
    gets.disk_hits += segment.slots[id].disk_hits;
    gets.misses += segment.slots[id].misses;
  }
  return gets;
}

GetCounts all_gets(const Segment& segment) {
  GetCounts gets = gets_in_no_group(segment);
  for (Id group = segment::kUngrouped + 1;
       group <= segment.control.groups.high_water && segment.reaches(Table::kGroups, group);
       ++group) {
    const GetCounts hits = hits_in_row(segment, group);
    gets.memory_hits += hits.memory_hits;
    gets.disk_hits += hits.disk_hits;
  }
  return gets;
}

}  // namespace spillway::store
