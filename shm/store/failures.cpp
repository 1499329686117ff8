#include "shm/store/failures.hpp"

#include <algorithm>
#include <functional>

#include "shm/segment/words.hpp"
#include "shm/store/times.hpp"

namespace spillway::store {
namespace {

using segment::FailureTally;

constexpr std::uint64_t kClaimLapsesAfterMs = 1000;

bool is_refusal(std::string_view operation, std::string_view reason) {
  const auto is = [&](Reason wanted) {
    return reason == kReasonNames[static_cast<std::size_t>(wanted)];
  };
  return operation == kOperationNames[static_cast<std::size_t>(Operation::kPut)] &&
         (is(Reason::kNoMemory) || is(Reason::kDiskFull) || is(Reason::kLimit));
}

// Of two at the same moment, either may stand for both.
void give_account(FailureTally& tally, const FailedCall& call) {
  const std::uint64_t now = unix_milliseconds();
  std::uint64_t claimed = tally.claimed_at;
  if (std::max(now, claimed) - std::min(now, claimed) < kClaimLapsesAfterMs ||
      !tally.claimed_at.compare_exchange_strong(claimed, now)) {
    return;
  }
  const std::uint64_t next = tally.accounts_shown + 1;
  FailureTally::Account& account = tally.accounts[next % 2];
  // A reader who sees any of what follows then sees that this account is no longer shown.
  std::atomic_thread_fence(std::memory_order_release);
  account.at.set(now);
  account.pid.store(call.pid, std::memory_order_relaxed);
  segment::store_text(account.command, call.command);
  segment::store_text(account.message, call.message);
  tally.accounts_shown.store(next, std::memory_order_release);
  tally.claimed_at.store(0, std::memory_order_release);
}

struct DatedFailure {
  std::uint64_t at = 0;
  FailureReport report;
};

DatedFailure read_account(const Segment& segment, std::size_t index, std::uint64_t count) {
  const FailureTally& tally = segment.control.statistics.failures[index];
  DatedFailure read{
      .report = {.operation = std::string(kOperationNames[index / segment::kFailureReasons]),
                 .reason = std::string(kReasonNames[index % segment::kFailureReasons]),
                 .count = count}};
  for (int tries = 0; tries < 1000; ++tries) {
    const std::uint64_t shown = tally.accounts_shown;
    if (shown == 0) break;
    const FailureTally::Account& account = tally.accounts[shown % 2];
    read.at = account.at;
    read.report.age_seconds = seconds_since(read.at);
    read.report.pid = account.pid;
    read.report.command = segment::load_text(account.command);
    read.report.message = segment::load_text(account.message);
    std::atomic_thread_fence(std::memory_order_acquire);
    if (tally.accounts_shown == shown) break;
  }
  return read;
}

}  // namespace

void record_failure(const Segment& segment, const FailedCall& call) {
  const auto operation = static_cast<std::size_t>(call.operation);
  const auto reason = static_cast<std::size_t>(call.reason);
  segment::Statistics& statistics = segment.control.statistics;
  FailureTally& tally = statistics.failures[operation * segment::kFailureReasons + reason];
  give_account(tally, call);
  if (is_refusal(kOperationNames[operation], kReasonNames[reason]))
    statistics.refusals.add_among_other_writers();
  // With others unlogged, the coordinator has set itself a time to look.
  const std::uint64_t earlier = tally.count++;
  if (earlier == tally.logged) segment.preamble.doorbell.notify();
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
  return std::ranges::any_of(segment.control.statistics.failures,
                             [](const FailureTally& tally) { return tally.count != tally.logged; });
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
