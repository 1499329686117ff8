#pragma once

#include <fmt/format.h>

#include <array>
#include <deque>
#include <string>
#include <vector>

#include "shm/store/transactions/lock.hpp"

namespace spillway::store {

struct Findings {
  static constexpr std::size_t kMostProblems = 50;

  bool require(bool holds, const char* problem, std::uint64_t which) {
    if (!holds && problems.size() < kMostProblems)
      problems.push_back(fmt::format(fmt::runtime(problem), which));
    return holds;
  }
  void expect(const std::string& what, std::uint64_t recorded, std::uint64_t counted) {
    if (recorded != counted && problems.size() < kMostProblems) {
      problems.push_back(
          fmt::format("{}: the metadata says {}, but the count is {}", what, recorded, counted));
    }
  }

  std::vector<std::string> problems;
};

// The audit's own count of what the metadata keeps totals of. Use it under the lock.
class TotalsAudit : public Findings {
 public:
  explicit TotalsAudit(const Segment& segment) : segment_(segment), control_(segment.control) {}

  // For each row in use, whose fields must be in range.
  void count_row(Id id);
  void count_link() { ++linked_; }
  // Once all are counted: each group, and then the rest.
  void check_group(Id id);
  void check_the_rest();

 private:
  struct CacheCounts {
    std::uint64_t bytes = 0, parked_bytes = 0, spillable = 0, droppable = 0, parked = 0;
    bool operator==(const CacheCounts&) const = default;
  };
  struct GroupCounts {
    std::uint64_t drafts = 0, sealed = 0, disk_bytes = 0;
    std::array<CacheCounts, 2> cached;
  };
  struct PoolCounts {
    std::uint64_t storage = 0, execution = 0, paged = 0, active_tasks = 0;
    CacheCounts cached;
  };
  struct SlotCounts {
    std::uint64_t unsealed = 0, execution = 0, tasks = 0;
  };

  void count_task(Id id, SlotCounts& slot);
  void check_workers();
  void check_stashes();
  void check_ledger(Pool which);
  static CacheCounts recorded(const segment::CacheTotals& totals) {
    return {totals.bytes, totals.parked_bytes, totals.spillable_blocks, totals.droppable_blocks,
            totals.parked_blocks};
  }

  const Segment& segment_;
  const segment::Control& control_;
  std::deque<GroupCounts> groups_;
  std::deque<SlotCounts> slots_;
  std::deque<std::array<std::uint64_t, 2>> paged_;  // By task.
  std::array<PoolCounts, 2> pools_;
  std::uint64_t rows_in_use_ = 0, named_ = 0, linked_ = 0, tail_rows_ = 0, watched_ = 0;
  std::uint64_t groups_in_use_ = 0, lasting_blocks_ = 0, lasting_bytes_ = 0;
  std::uint64_t deferred_bytes_ = 0, outgoing_bytes_ = 0, spares_ = 0;
};

}  // namespace spillway::store
