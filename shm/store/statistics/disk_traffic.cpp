#include "shm/store/statistics/disk_traffic.hpp"

#include <algorithm>
#include <utility>

#include "shm/segment/layout/words.hpp"
#include "shm/store/expiry/times.hpp"

namespace spillway::store {
namespace {

// Readers compare notes at each multiple of so many nanoseconds.
constexpr std::uint64_t kTickNs = std::uint64_t{1} << 17U;

// Asking for the clock's offset takes two more readings of a clock, so a thread does that once a
// millisecond. A move to another time namespace shows as a jump.
std::uint64_t on_the_hosts_clock(segment::Clock::time_point now) {
  static thread_local segment::Clock::time_point asked;
  static thread_local std::int64_t then_ns = 0;
  if (now < asked || now - asked > std::chrono::milliseconds(1))
    then_ns = monotonic_ns(asked = now);
  return static_cast<std::uint64_t>(then_ns + std::chrono::nanoseconds(now - asked).count());
}

// Time that reads share is to count once. To know that exactly, each would have to write a shared
// word. So only one that spans a tick does, and it owes a whole tick for each that another has had.
// That is right on average, and exact for a reader alone.
void count_busy_time(segment::DiskStatistics& disk, segment::ReadStripe& stripe,
                     std::uint64_t ended, std::uint64_t ns) {
  const std::uint64_t before = (ended - std::min(ended, ns)) / kTickNs;
  const std::uint64_t last = ended / kTickNs;
  std::uint64_t owed = stripe.shared_ns;
  if (last != before)
    owed += (std::clamp(disk.last_read_tick.raise_to(last), before, last) - before) * kTickNs;
  const std::uint64_t paid = std::min(owed, ns);
  stripe.shared_ns.set(owed - paid);
  stripe.traffic.busy_ns.add_among_other_writers(ns - paid);
}

segment::ReadStripe& stripe_of(const Segment& segment, Id slot) {
  return segment.control.statistics.disk.read_stripes[slot % segment::kStripes];
}

// Two drafts that meet here cost one of them a part of its latency.
segment::FrameTimes& frame_times_of(const Segment& segment, Id draft) {
  auto& all = segment.control.statistics.disk.frame_times;
  return all[draft % all.size()];
}

std::uint64_t in_ns(segment::Clock::duration time) {
  return static_cast<std::uint64_t>(std::chrono::nanoseconds(time).count());
}

}  // namespace

void BlockRead::count(std::uint64_t bytes, segment::Clock::time_point began) {
  const segment::Clock::time_point now = segment::Clock::now();
  segment::ReadStripe& stripe = stripe_of(segment_, slot_);
  if (!std::exchange(is_under_way_, true)) stripe.traffic.blocks.add_among_other_writers();
  stripe.traffic.bytes.add_among_other_writers(bytes);
  ns_ += in_ns(now - began);
  count_busy_time(segment_.control.statistics.disk, stripe, on_the_hosts_clock(now),
                  in_ns(now - began));
}

void BlockRead::finish() {
  if (std::exchange(is_under_way_, false))
    stripe_of(segment_, slot_).traffic.latency.record_among_other_writers(std::exchange(ns_, 0));
}

void note_disk_error(const Segment& segment, const Status& failure) {
  segment::DiskStatistics& disk = segment.control.statistics.disk;
  segment::store_text(disk.last_fault, failure.message());
  disk.last_fault_at.set(unix_milliseconds());
}

void forget_frames_of(const Segment& segment, Id draft) {
  if (auto& times = frame_times_of(segment, draft); times.draft == draft) times.draft = kNil;
}

void time_frame_of(const Segment& segment, Id draft, segment::Clock::time_point began,
                   segment::Clock::time_point ended) {
  segment::FrameTimes& times = frame_times_of(segment, draft);
  const bool is_first = times.draft != draft;
  const std::uint64_t until = in_ns(ended.time_since_epoch());
  const std::uint64_t from =
      std::max<std::uint64_t>(in_ns(began.time_since_epoch()), is_first ? 0 : times.until_ns.get());
  times.ns = (is_first ? 0 : times.ns.get()) + until - std::min(from, until);
  times.until_ns = until;
  times.draft = draft;
}

void finish_frames_of(const Segment& segment, Id draft) {
  const segment::FrameTimes& times = frame_times_of(segment, draft);
  if (times.draft != draft) return;
  segment.control.statistics.disk.writes.latency.record_among_other_writers(times.ns);
  forget_frames_of(segment, draft);
}

}  // namespace spillway::store
