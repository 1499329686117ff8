#include <algorithm>
#include <deque>
#include <thread>

#include "iouring/spill_store.hpp"
#include "shm/coordinator/admin.hpp"
#include "shm/store/audit.hpp"
#include "shm/store/directory.hpp"
#include "shm/store/jobs.hpp"

namespace spillway::coordinator {
namespace {

struct SpilledBlock {
  store::Id id;
  std::string name;
  std::uint64_t size;
  iouring::Location copy;
};

Result<segment::SlotLease> take_checker_slot(const segment::Segment& segment, Timeout timeout) {
  for (const segment::Deadline deadline({timeout});;) {
    auto lease = segment::SlotLease::try_take(segment, segment::kCheckerSlot);
    if (!lease) return lease.status();
    if (lease->has_value()) return std::move(**lease);
    if (deadline.passed()) return deadline.timed_out("another check of this store to end");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

bool is_spilled(const segment::BlockEntry& entry) {
  return entry.phase() == store::Phase::kSealed && entry.copy() == store::Copy::kPresent;
}

// In the order in which they lie in their files.
Result<std::vector<SpilledBlock>> list_spilled(store::Lock& lock, Timeout timeout,
                                               CheckReport& report) {
  std::deque<SpilledBlock> found;  // A vector would stop to copy itself under the lock.
  for (store::Id id = segment::kFirstBlockRow; id <= lock.control.blocks.high_water; ++id) {
    const segment::BlockEntry& entry = lock.entry(id);
    report.blocks += entry.phase() == store::Phase::kSealed ? 1 : 0;
    if (is_spilled(entry)) {
      found.push_back({id, store::name_of(lock.segment, id), lock.segment.keys[id].extent.length(),
                       store::disk_copy_of(entry)});
    }
    if (Status paced = lock.pace({timeout}, id % 2); !paced) return paced;
  }
  lock.release();
  std::vector<SpilledBlock> spilled(std::move_iterator(found.begin()),
                                    std::move_iterator(found.end()));
  std::ranges::sort(spilled, {}, [](const SpilledBlock& block) {
    return std::pair(block.copy.file, block.copy.offset);
  });
  return spilled;
}

}  // namespace

Result<CheckReport> check_store(std::string_view store, Timeout timeout) {
  const auto opened = segment::Segment::open(store);
  if (!opened) return opened.status();
  const segment::Segment& segment = **opened;
  const auto lease = take_checker_slot(segment, timeout);
  if (!lease) return lease.status();
  lease->introduce(segment);

  CheckReport report;
  store::Lock locked(segment, lease->tenure());
  if (Status acquired = locked.acquire({timeout}); !acquired) return acquired;
  Result<store::Audit> audit = store::audit(locked, {timeout});
  if (!audit) return audit.status();
  report.problems = std::move(audit->problems);
  report.totals_checked = audit->totals_checked;
  if (!report.problems.empty()) return report;
  const auto spilled = list_spilled(locked, timeout, report);
  if (!spilled) return spilled.status();

  const std::vector<std::string> directories = segment.preamble.spill_directories();
  for (const SpilledBlock& block : *spilled) {
    const Status verified = iouring::verify_copy(directories, segment.shape.spill_sub_directories,
                                                 block.copy, block.name, block.size);
    ++report.disk_copies;
    report.disk_bytes += block.size;
    if (verified) continue;
    // It is no fault if the block was removed while we read.
    if (Status acquired = locked.acquire({timeout}); !acquired) return acquired;
    if (is_spilled(locked.entry(block.id)) &&
        store::disk_copy_of(locked.entry(block.id)) == block.copy) {
      report.problems.push_back("block " + store::quoted(block.name) + ": " + verified.message());
    }
    locked.release();
  }
  return report;
}

}  // namespace spillway::coordinator
