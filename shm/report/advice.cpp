#include "shm/report/advice.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "shm/report/figures.hpp"
#include "shm/report/wording.hpp"

namespace spillway::figures {
namespace {

// A change of habit is suggested only for so large a gain in the hit rate.
constexpr double kWorthAChange = 0.15;

double rate_at(const SizingReport& sizing, double multiple) {
  const auto index = std::ranges::find(kCurveMultiples, multiple) - kCurveMultiples.begin();
  return sizing.curve.at(static_cast<std::size_t>(index)).hit_rate;
}

std::string pool_of_size(const StoreReport& report, std::uint64_t bytes) {
  const char* which = !has_named_pools(report)              ? "a"
                      : report.sizing.pool == Pool::kOnHeap ? "an on-heap"
                                                            : "an off-heap";
  return fmt::format("{} pool of {}", which, format_size(bytes));
}

std::string how_much_would_help(const StoreReport& report, const SizingReport::Point& advised) {
  const SizingReport& sizing = report.sizing;
  const double present = hit_rate(sizing.gets).value_or(0);
  const double doubled = rate_at(sizing, 2);
  const bool is_far = advised.pool_bytes > 3 * pool_of(report, sizing.pool).unified;
  return fmt::format(
      "More memory would help: {} would raise the share of gets that hit memory from {} to about "
      "{}{} ({})",
      pool_of_size(report, advised.pool_bytes), percent(present), rough_percent(advised.hit_rate),
      is_far ? ", where twice the present size would give " + rough_percent(doubled) : "",
      way_to_enlarge(report, sizing.pool, advised.pool_bytes));
}

std::string sentence_on_memory(const StoreReport& report) {
  const SizingReport& sizing = report.sizing;
  const auto would_not_help = [](double share, const char* why) {
    return fmt::format("More memory would not help: {} of gets {}", rough_percent(share), why);
  };
  switch (verdict_on_memory(report)) {
    case Verdict::kUnknown:
      return "Whether more memory would help is not known until more blocks are read";
    case Verdict::kMoreWouldHelp:
      return how_much_would_help(report, sizing.advised.value_or(SizingReport::Point()));
    case Verdict::kEnough:
      return fmt::format("More memory would not help: {} of recent gets hit memory already",
                         percent(hit_rate(sizing.gets).value_or(0)));
    case Verdict::kStaleGroup:
      return fmt::format(
          "More memory is not the remedy: group '{}' fills the pool with blocks that are seldom "
          "read, and a block never evicts its own group, so remove those, or put the ones in use "
          "in another group or none, and about {} of gets would hit memory where {} do",
          sizing.stale_group, rough_percent(sizing.hit_rate_without_groups),
          percent(hit_rate(sizing.gets).value_or(0)));
    case Verdict::kAbsentNames:
      return would_not_help(sizing.absent_share,
                            "ask for a name that is new, removed or expired, as when each key is "
                            "read only once");
    case Verdict::kDiskOnly:
      return would_not_help(sizing.disk_only_share,
                            "are of blocks at level DISK_ONLY, which never enter memory");
    case Verdict::kUnpromoted:
      return would_not_help(sizing.unpromoted_share,
                            "are streams or have promote off, and so leave on disk blocks for "
                            "which the pool has room");
    case Verdict::kWarmingUp:
      break;
  }
  return would_not_help(rate_at(sizing, 1) - hit_rate(sizing.gets).value_or(0),
                        "were of blocks that had left memory earlier, and the pool now has room "
                        "for those");
}

}  // namespace

Verdict verdict_on_memory(const StoreReport& report) {
  const SizingReport& sizing = report.sizing;
  if (sizing.curve.empty()) return Verdict::kUnknown;
  const double at_this_size = rate_at(sizing, 1);
  if (sizing.advised) {
    // Only if that would bring most of what memory could.
    const double gain = sizing.hit_rate_without_groups - at_this_size;
    const bool is_stale = !sizing.stale_group.empty() && gain >= kWorthAChange &&
                          gain >= 0.75 * (sizing.advised->hit_rate - at_this_size);
    return is_stale ? Verdict::kStaleGroup : Verdict::kMoreWouldHelp;
  }
  const std::array<std::pair<double, Verdict>, 5> causes{
      {{0.03, Verdict::kEnough},
       {sizing.absent_share, Verdict::kAbsentNames},
       {sizing.disk_only_share, Verdict::kDiskOnly},
       {sizing.unpromoted_share, Verdict::kUnpromoted},
       {at_this_size - hit_rate(sizing.gets).value_or(0), Verdict::kWarmingUp}}};
  const Verdict verdict = std::ranges::max(causes).second;
  return verdict == Verdict::kEnough && at_this_size < 0.85 ? Verdict::kUnknown : verdict;
}

std::string advice_on_memory(const StoreReport& report) {
  const std::uint64_t age = report.sizing.age_seconds;
  return sentence_on_memory(report) +
         (age < 60 ? "." : ", going by the last gets," + ago(age) + ".");
}

// A group keeps as much of a round as fits, where the order of use keeps none.
std::string advice_on_groups(const StoreReport& report) {
  constexpr std::uint64_t kEnoughToJudge = 100;
  const SizingReport& sizing = report.sizing;
  if (!sizing.advised || total(report.last_minute) < kEnoughToJudge ||
      sizing.ungrouped_share < 0.9 * sizing.advised->hit_rate) {
    return {};
  }
  const double grouped = sizing.advised->hit_rate *
                         static_cast<double>(pool_of(report, sizing.pool).unified) /
                         static_cast<double>(sizing.advised->pool_bytes);
  if (grouped < rate_at(sizing, 1) + kWorthAChange) return {};
  return fmt::format(
      "Blocks are evicted before they are read again. If they are read in rounds, put them in one "
      "group (--group): a block never evicts its own group, so about {} of gets would hit memory.",
      rough_percent(grouped));
}

std::string way_to_enlarge(const StoreReport& report, Pool pool, std::uint64_t bytes) {
  if (!pool_of(report, pool).given)
    return "it sizes itself, so free memory on the machine, or raise its limit or that of /dev/shm";
  return fmt::format("`spillway resize {} {} {}m`", report.store,
                     pool == Pool::kOnHeap ? "--memory" : "--off-heap", (bytes + kMiB - 1) / kMiB);
}

}  // namespace spillway::figures
