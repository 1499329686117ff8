#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "shm/segment/segment.hpp"
#include "spillway/report.hpp"

// The calls that failed, for reports and the log. None of this needs the lock.
namespace spillway::store {

enum class Operation : std::uint8_t { kPut, kGet, kTask, kOther };
enum class Reason : std::uint8_t { kNoMemory, kDiskFull, kLimit, kTimeout, kIoError, kCorrupt };

// Public, in the JSON and the metrics.
inline constexpr std::array<std::string_view, segment::kOperations> kOperationNames{
    "put", "get", "task", "other"};
inline constexpr std::array<std::string_view, segment::kFailureReasons> kReasonNames{
    "no_memory", "disk_full", "limit", "timeout", "io_error", "corrupt"};

struct FailedCall {
  Operation operation;
  Reason reason;
  std::int64_t pid;
  std::string_view command;
  std::string_view message;
  std::uint64_t own_bytes = 0;  // Of the pools. The caller may give them up because it failed.
};
void record_failure(const segment::Segment& segment, const FailedCall& call);

// The most recent first.
std::vector<FailureReport> all_failures(const segment::Segment& segment);
// Whether it counts in CounterReport::refusals.
bool is_refusal(const FailureReport& failure);

// For the coordinator. Each count is of those since the last call.
bool has_unlogged_failures(const segment::Segment& segment);
std::vector<FailureReport> take_unlogged_failures(const segment::Segment& segment);

}  // namespace spillway::store
