#include "shm/coordinator/event_log.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "shm/segment/layout/words.hpp"
#include "shm/store/directory/name.hpp"
#include "shm/store/statistics/failures.hpp"

namespace spillway::coordinator {
namespace {

struct EventStyle {
  spdlog::level::level_enum level;
  const char* verb;
  const char* meaning;
};

// In the order of segment::Event.
constexpr std::array<EventStyle, segment::kEventKinds> kEventStyles{{
    {spdlog::level::debug, "stored", ""},
    {spdlog::level::info, "evicted", "; it is on disk"},
    {spdlog::level::info, "spilled", ""},
    {spdlog::level::warn, "dropped", "; its level has no disk, so it is gone"},
}};

std::string failure_line(const FailureReport& failure) {
  return fmt::format("{} {} ({}) in pid {}{}: {}", failure.operation,
                     store::is_refusal(failure) ? "refused" : "failed", failure.reason, failure.pid,
                     failure.count > 1 ? fmt::format(", the latest of {}", failure.count) : "",
                     failure.message);
}

}  // namespace

EventLog::EventLog(const segment::Segment& segment) : segment_(segment) {
  for (std::size_t kind = 0; kind < kEventStyles.size(); ++kind) {
    segment.control.statistics.events[kind].wanted = spdlog::should_log(kEventStyles[kind].level);
  }
}

std::optional<segment::Clock::time_point> EventLog::due() const {
  const bool any =
      std::ranges::any_of(segment_.control.statistics.events,
                          [](const segment::EventDigest& digest) { return digest.count != 0; });
  return any || store::has_unlogged_failures(segment_) ? std::optional(next_) : std::nullopt;
}

void EventLog::collect(store::Locked& locked, bool now) {
  if (!due() || (!now && segment::Clock::now() < next_)) return;
  next_ = segment::Clock::now() + std::chrono::seconds(1);
  failures_are_due_ = true;
  for (std::size_t kind = 0; kind < kEventStyles.size(); ++kind) {
    segment::EventDigest& digest = locked.control.statistics.events[kind];
    const EventStyle& style = kEventStyles[kind];
    const std::uint64_t shown = std::min<std::uint64_t>(digest.sampled, digest.samples.size());
    std::uint64_t other_bytes = digest.bytes;
    for (const auto& sample : std::span(digest.samples).first(shown)) {
      lines_.emplace_back(
          kind,
          fmt::format("{} block {} of {}, with {} free in its pool{}", style.verb,
                      store::quote_name(segment::load_text(sample.name, sample.name_length)),
                      format_size(sample.size), format_size(sample.pool_free), style.meaning));
      other_bytes -= std::min(other_bytes, sample.size);
    }
    if (digest.count > shown) {
      lines_.emplace_back(kind, fmt::format("{} {} more blocks, {} in all", style.verb,
                                            digest.count - shown, format_size(other_bytes)));
    }
    digest.sampled.set(0);
    digest.count.set(0);
    digest.bytes.set(0);
  }
}

void EventLog::write() {
  for (const auto& [kind, line] : std::exchange(lines_, {}))
    spdlog::log(kEventStyles[kind].level, "{}", line);
  if (!std::exchange(failures_are_due_, false)) return;
  for (const FailureReport& failure : store::take_unlogged_failures(segment_))
    spdlog::warn("{}", failure_line(failure));
}

}  // namespace spillway::coordinator
