#include "shm/store/statistics/failures.hpp"

#include <algorithm>
#include <functional>

#include "iouring/format/page.hpp"
#include "shm/segment/layout/words.hpp"
#include "shm/store/expiry/times.hpp"

namespace spillway::store {
namespace {

using segment::FailureCounts;

constexpr std::uint64_t kClaimLapsesAfterMs = 1000;
constexpr std::uint64_t kCurrentForSeconds = 60;

bool is_refusal(std::string_view operation, std::string_view reason) {
  const auto is = [&](Reason wanted) {
    return reason == kReasonNames[static_cast<std::size_t>(wanted)];
  };
  return operation == kOperationNames[static_cast<std::size_t>(Operation::kPut)] &&
         (is(Reason::kNoMemory) || is(Reason::kDiskFull) || is(Reason::kLimit));
}

// What a call can fail for want of.
struct Room {
  std::uint64_t free;
  std::uint64_t unheld;  // Free or evictable.
  std::uint64_t disk_limit;
  std::uint64_t blocks;
};

Room room_of(const Segment& segment) {
  Room room{.free = 0,
            .unheld = 0,
            .disk_limit = segment.control.statistics.disk.limit_bytes,
            .blocks = segment.control.blocks.used};
  for (const segment::PoolControl& pool : segment.control.pools) {
    const std::uint64_t free =
        iouring::minus_or_zero(pool.ledger.unified, pool.ledger.storage + pool.ledger.execution);
    room.free += free;
    room.unheld += free + iouring::minus_or_zero(pool.cached.bytes, pool.cached.parked_bytes);
  }
  return room;
}

// Small changes come and go in any busy store.
bool has_found_room(const Segment& segment, Reason reason, const Room& then) {
  const Room now = room_of(segment);
  const bool has_fewer_blocks = now.blocks + 1 + then.blocks / 16 < then.blocks;
  const std::uint64_t margin =
      (segment.control.pools[0].ledger.unified + segment.control.pools[1].ledger.unified) / 16;
  if (reason == Reason::kNoMemory)
    return now.free > then.free + margin || now.unheld > then.unheld + margin;
  if (reason == Reason::kDiskFull)
    return has_fewer_blocks || now.disk_limit > then.disk_limit + then.disk_limit / 16;
  return reason == Reason::kLimit && has_fewer_blocks;
}

// Of two at the same moment, either may stand for both.
void give_account(const Segment& segment, FailureCounts& counts, const FailedCall& call) {
  const std::uint64_t now = unix_milliseconds();
  std::uint64_t claimed = counts.claimed_at;
  if (std::max(now, claimed) - std::min(now, claimed) < kClaimLapsesAfterMs ||
      !counts.claimed_at.compare_exchange_strong(claimed, now)) {
    return;
  }
  const std::uint64_t next = counts.accounts_shown + 1;
  FailureCounts::Account& account = counts.accounts[next % 2];
  // A reader who sees any of what follows then sees that this account is no longer shown.
  std::atomic_thread_fence(std::memory_order_release);
  account.at.set(now);
  account.pid.store(call.pid, std::memory_order_relaxed);
  segment::store_text(account.command, call.command);
  segment::store_text(account.message, call.message);
  const Room room = room_of(segment);
  account.room[0].set(room.free + call.own_bytes);
  account.room[1].set(room.unheld + call.own_bytes);
  account.room[2].set(room.disk_limit);
  account.room[3].set(room.blocks);
  counts.accounts_shown.store(next, std::memory_order_release);
  counts.claimed_at.store(0, std::memory_order_release);
}

struct DatedFailure {
  std::uint64_t at = 0;
  FailureReport report;
};

DatedFailure read_account(const Segment& segment, std::size_t index, std::uint64_t count) {
  const FailureCounts& counts = segment.control.statistics.failures[index];
  DatedFailure read{
      .report = {.operation = std::string(kOperationNames[index / segment::kFailureReasons]),
                 .reason = std::string(kReasonNames[index % segment::kFailureReasons]),
                 .count = count}};
  for (int tries = 0; tries < 1000; ++tries) {
    const std::uint64_t shown = counts.accounts_shown;
    if (shown == 0) break;
    const FailureCounts::Account& account = counts.accounts[shown % 2];
    read.at = account.at;
    read.report.age_seconds = seconds_since(read.at);
    read.report.pid = account.pid;
    read.report.command = segment::load_text(account.command);
    read.report.message = segment::load_text(account.message);
    read.report.current =
        read.report.age_seconds < kCurrentForSeconds &&
        !has_found_room(segment, static_cast<Reason>(index % segment::kFailureReasons),
                        {account.room[0], account.room[1], account.room[2], account.room[3]});
    std::atomic_thread_fence(std::memory_order_acquire);
    if (counts.accounts_shown == shown) break;
  }
  return read;
}

}  // namespace

void record_failure(const Segment& segment, const FailedCall& call) {
  const auto operation = static_cast<std::size_t>(call.operation);
  const auto reason = static_cast<std::size_t>(call.reason);
  segment::Statistics& statistics = segment.control.statistics;
  FailureCounts& counts = statistics.failures[operation * segment::kFailureReasons + reason];
  give_account(segment, counts, call);
  if (is_refusal(kOperationNames[operation], kReasonNames[reason]))
    statistics.refusals.add_among_other_writers();
  // With others unlogged, the coordinator has set itself a time to look.
  const std::uint64_t earlier = counts.count++;
  if (earlier == counts.logged) segment.preamble.doorbell.notify();
}

std::vector<FailureReport> all_failures(const Segment& segment) {
  const auto& tallies = segment.control.statistics.failures;
  std::vector<DatedFailure> dated;
  for (std::size_t index = 0; index < tallies.size(); ++index) {
    if (const std::uint64_t count = tallies[index].count; count != 0)
      dated.push_back(read_account(segment, index, count));
  }
  std::ranges::sort(dated, std::greater(), &DatedFailure::at);
  std::vector<FailureReport> failures(dated.size());
  std::ranges::transform(dated, failures.begin(), &DatedFailure::report);
  return failures;
}

bool is_refusal(const FailureReport& failure) {
  return is_refusal(failure.operation, failure.reason);
}

bool has_unlogged_failures(const Segment& segment) {
  return std::ranges::any_of(segment.control.statistics.failures, [](const FailureCounts& counts) {
    return counts.count != counts.logged;
  });
}

std::vector<FailureReport> take_unlogged_failures(const Segment& segment) {
  auto& tallies = segment.control.statistics.failures;
  std::vector<FailureReport> unlogged;
  for (std::size_t index = 0; index < tallies.size(); ++index) {
    const std::uint64_t count = tallies[index].count;
    if (const std::uint64_t logged = tallies[index].logged.exchange(count); logged != count)
      unlogged.push_back(read_account(segment, index, count - logged).report);
  }
  return unlogged;
}

}  // namespace spillway::store
