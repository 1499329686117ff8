#include "shm/report/hit_rates.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <functional>
#include <vector>

#include "iouring/format/page.hpp"
#include "shm/report/figures.hpp"
#include "shm/store/directory/name.hpp"
#include "shm/store/statistics/ghosts.hpp"
#include "shm/store/statistics/pool_needs.hpp"

namespace spillway::report {
namespace {

using segment::ByOutcome;
using segment::Period;
using segment::PoolNeeds;
using Periods = std::vector<const Period*>;

constexpr auto kMemoryHit = static_cast<std::size_t>(segment::Outcome::kMemoryHit);
constexpr auto kDiskHit = static_cast<std::size_t>(segment::Outcome::kDiskHit);
constexpr auto kMiss = static_cast<std::size_t>(segment::Outcome::kMiss);

// Those that began in the `seconds` up to `end`, the latest first.
Periods periods_within(segment::Activity& activity, std::uint64_t seconds, std::uint64_t end) {
  Periods periods;
  const std::uint64_t last = activity.periods_begun;
  for (std::uint64_t back = 0; back < std::min(last, activity.periods.size() - 1); ++back) {
    const Period& period = activity.period(last - back);
    if (period.began + seconds <= end || period.began > end + 1) break;
    periods.push_back(&period);
  }
  return periods;
}

GetCounts gets_in(const Periods& periods, const CounterReport& all) {
  if (periods.empty()) return {};
  const ByOutcome<segment::Counter>& before = periods.back()->gets_before;
  return {iouring::minus_or_zero(all.memory_hits, before[kMemoryHit]),
          iouring::minus_or_zero(all.disk_hits, before[kDiskHit]),
          iouring::minus_or_zero(all.misses, before[kMiss])};
}

// The samples of some periods, as shares of all their gets.
class Samples {
 public:
  Samples(Periods periods, const GetCounts& gets) : periods_(std::move(periods)) {
    const ByOutcome<std::uint64_t> counts{gets.memory_hits, gets.disk_hits, gets.misses};
    const auto all = static_cast<double>(figures::total(gets));
    for (std::size_t outcome = 0; outcome < segment::kOutcomes; ++outcome) {
      actual_[outcome] = static_cast<double>(counts[outcome]) / all;
      const double sampled = sum([&](const Period& period) { return +period.sampled[outcome]; });
      if (sampled == 0) continue;
      scale_[outcome] = actual_[outcome] / sampled;
      // Misses are sampled by name too. So a wide gap means one name that is asked for very often,
      // and says nothing of the others.
      const double nominal = 1 / (all * store::kWeightOfAGet);
      if (outcome == kMiss)
        scale_[kMiss] = std::clamp(scale_[kMiss], nominal * 0.8, nominal * 1.25);
    }
  }

  double actual(std::size_t outcome) const { return actual_[outcome]; }

  template <typename Weight>
  double share(std::size_t outcome, Weight weight) const {
    return std::min(actual_[outcome], scale_[outcome] * sum(weight));
  }
  double share(Pool pool, ByOutcome<segment::Counter> PoolNeeds::* weights) const {
    double total = 0;
    for (std::size_t outcome = 0; outcome < segment::kOutcomes; ++outcome) {
      total += share(outcome, [&](const Period& period) {
        return +(needs_of(period, pool).*weights)[outcome];
      });
    }
    return total;
  }

  // The gets with this outcome that needed more than `bytes` of the pool, and those that did not.
  double beyond(std::size_t outcome, Pool pool, double bytes) const {
    return within(outcome, pool, INFINITY) - within(outcome, pool, bytes);
  }
  double within(std::size_t outcome, Pool pool, double bytes) const {
    return share(outcome, [&](const Period& period) {
      const PoolNeeds& needs = needs_of(period, pool);
      const double whole_bins =
          PoolNeeds::kStepsPerDoubling * std::log2(bytes / static_cast<double>(needs.pool_bytes)) +
          PoolNeeds::kBinOfThePool + 1;
      double weight = 0;
      for (int bin = 0; bin < PoolNeeds::kBins && bin < whole_bins; ++bin) {
        weight += std::min(1.0, whole_bins - bin) *
                  static_cast<double>(needs.bins[outcome][static_cast<std::size_t>(bin)]);
      }
      return weight;
    });
  }

  // With the other pool as it is.
  double hit_rate(Pool pool, double bytes) const {
    return std::clamp(actual_[kMemoryHit] - beyond(kMemoryHit, pool, bytes) +
                          within(kDiskHit, pool, bytes) + within(kMiss, pool, bytes),
                      0.0, 1.0);
  }

  static const PoolNeeds& needs_of(const Period& period, Pool pool) {
    return period.pools[static_cast<std::size_t>(pool)];
  }

 private:
  template <typename Weight>
  double sum(Weight weight) const {
    double total = 0;
    for (const Period* period : periods_)
      total += static_cast<double>(std::invoke(weight, *period));
    return total;
  }

  Periods periods_;
  ByOutcome<double> actual_{};
  ByOutcome<double> scale_{};
};

// Of two that would gain nothing, the one whose gets are more.
Pool neediest_pool(const Samples& samples, const StoreReport& report) {
  const auto need = [&](Pool pool) {
    const auto bytes = static_cast<double>(figures::pool_of(report, pool).unified);
    if (bytes == 0) return std::pair(-1.0, 0.0);
    return std::pair(samples.hit_rate(pool, INFINITY) - samples.hit_rate(pool, bytes),
                     samples.within(kMemoryHit, pool, INFINITY));
  };
  return need(Pool::kOffHeap) > need(Pool::kOnHeap) ? Pool::kOffHeap : Pool::kOnHeap;
}

// To whole MiB, and two digits of those.
std::uint64_t rounded_for_people(double bytes) {
  const double mebibytes = bytes / kMiB;
  const double step = std::max(1.0, std::pow(10, std::floor(std::log10(mebibytes)) - 1));
  return static_cast<std::uint64_t>(std::ceil(mebibytes / step - 1e-9) * step) * kMiB;
}

std::optional<SizingReport::Point> advise(const Samples& samples, Pool pool, double bytes) {
  constexpr double kLeastGain = 0.01;
  const double best = samples.hit_rate(pool, INFINITY);
  const double gain = best - samples.hit_rate(pool, bytes);
  if (gain < kLeastGain) return std::nullopt;
  // The last bit of a long tail costs much and brings little.
  const double enough = best - 0.002 - gain / 50;
  int low = PoolNeeds::kBinOfThePool;
  for (int step = PoolNeeds::kBins; step != 0; step /= 2) {
    if (samples.hit_rate(pool, bytes * PoolNeeds::multiple_at_end_of(low + step)) < enough)
      low += step;
  }
  const std::uint64_t advised = rounded_for_people(bytes * PoolNeeds::multiple_at_end_of(low + 1));
  return SizingReport::Point{advised, samples.hit_rate(pool, static_cast<double>(advised))};
}

std::string stale_group_of(const Periods& periods, Pool pool, const StoreReport& report) {
  const auto hash_in = [&](const Period* period) {
    return Samples::needs_of(*period, pool).stale_group.get();
  };
  const auto latest = std::ranges::find_if(periods, hash_in);
  if (latest == periods.end()) return {};
  const auto group = std::ranges::find_if(report.groups, [&](const GroupReport& candidate) {
    return store::Name(candidate.name).hash == hash_in(*latest);
  });
  return group == report.groups.end() ? "" : group->name;
}

SizingReport report_sizing(const segment::Segment& segment, const Periods& periods,
                           const StoreReport& report) {
  SizingReport sizing;
  sizing.gets = gets_in(periods, report.counters);
  if (figures::total(sizing.gets) == 0) return sizing;
  const Samples samples(periods, sizing.gets);
  const Pool pool = sizing.pool = neediest_pool(samples, report);
  const auto bytes = static_cast<double>(figures::pool_of(report, pool).unified);
  for (const double multiple : figures::kCurveMultiples) {
    sizing.curve.push_back(
        {static_cast<std::uint64_t>(multiple * bytes), samples.hit_rate(pool, multiple * bytes)});
  }
  sizing.advised = advise(samples, pool, bytes);
  // Of fewer misses, all may have been of lost names that have no ghost.
  if (const double names = store::names_per_ghost(segment);
      static_cast<double>(sizing.gets.misses) > 4 * (names - 1)) {
    sizing.absent_share =
        std::max(0.0, samples.actual(kMiss) - samples.within(kMiss, Pool::kOnHeap, INFINITY) -
                          samples.within(kMiss, Pool::kOffHeap, INFINITY));
  }
  sizing.disk_only_share = samples.share(kDiskHit, &Period::disk_only);
  sizing.unpromoted_share = samples.share(kDiskHit, &Period::unpromoted);
  sizing.ungrouped_share = samples.share(pool, &PoolNeeds::in_no_group);
  const Pool other = pool == Pool::kOnHeap ? Pool::kOffHeap : Pool::kOnHeap;
  sizing.hit_rate_without_groups = samples.share(pool, &PoolNeeds::hits_without_groups) +
                                   samples.within(kMemoryHit, other, INFINITY);
  sizing.stale_group = stale_group_of(periods, pool, report);
  return sizing;
}

}  // namespace

void report_hit_rates(const segment::Segment& segment, StoreReport& report) {
  segment::Activity& activity = segment.control.activity;
  const auto now = static_cast<std::uint64_t>(std::time(nullptr));
  report.last_10_seconds = gets_in(periods_within(activity, 10, now), report.counters);
  report.last_minute = gets_in(periods_within(activity, 60, now), report.counters);
  const std::uint64_t last_get_at = activity.last_get_at;
  report.sizing = report_sizing(segment, periods_within(activity, 60, last_get_at), report);
  if (last_get_at != 0) report.sizing.age_seconds = iouring::minus_or_zero(now, last_get_at);
}

}  // namespace spillway::report
