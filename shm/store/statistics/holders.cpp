#include "shm/store/statistics/holders.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "shm/segment/layout/words.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/directory/pins.hpp"
#include "shm/store/internal/unlocked_lists.hpp"
#include "shm/store/tasks/tasks.hpp"

namespace spillway::store {
namespace {

// By slot. An id that was read without the lock may be anything.
class Holdings {
 public:
  explicit Holdings(const Segment& segment) : bytes_(segment.mapped_slots()) {}

  void add(Id slot, std::uint64_t bytes) {
    if (slot >= segment::kFirstWorkerSlot && slot < bytes_.size()) bytes_[slot] += bytes;
  }

  std::string describe_largest(const Segment& segment) const {
    const auto largest = std::ranges::max_element(bytes_);
    if (largest == bytes_.end() || *largest == 0) return {};
    return fmt::format("; {} holds the most, {}",
                       describe_worker(segment, static_cast<Id>(largest - bytes_.begin())),
                       format_size(*largest));
  }

 private:
  std::vector<std::uint64_t> bytes_;
};

void add_drafts_and_tasks(const Segment& segment, const HolderQuery& query, Holdings& holdings) {
  for (Id slot = segment::kFirstWorkerSlot; slot < segment.mapped_slots(); ++slot) {
    for_each_of_list(segment, segment.slots[slot].drafts, [&](Id id, Condition condition) {
      if (segment.entries[id].pool == query.pool)
        holdings.add(slot, charge_of(segment, id, condition));
    });
    for_each_task_of(segment, slot, [&](Id task) {
      const auto& share = share_of(segment, task, query.pool);
      if (task != query.except_task) holdings.add(slot, query.immovable ? share.paged : share.held);
    });
  }
}

}  // namespace

Holders survey_holders(const Segment& segment, const HolderQuery& query) {
  (void)segment.catch_up();  // Else the newest workers and blocks are left out.
  Holdings holdings(segment);
  add_drafts_and_tasks(segment, query, holdings);
  std::vector<Id> unparked;
  for (Id slot = segment::kFirstWorkerSlot; slot < segment.mapped_slots(); ++slot) {
    for_each_pin(segment, slot, query.immovable ? PinKind::kView : kViewOrHold, [&](Id id) {
      if (segment.entries[id].pool != query.pool) return;
      const Condition condition = segment.entries[id].condition;
      holdings.add(slot, charge_of(segment, id, condition));
      if (is_cached(condition) && !condition.parked()) unparked.push_back(id);
    });
  }
  std::ranges::sort(unparked);
  unparked.erase(std::ranges::unique(unparked).begin(), unparked.end());

  Holders holders{.largest = holdings.describe_largest(segment)};
  for (const Id id : unparked) {
    const bool exempt = group_of(segment, id) == query.exempt_group;
    (exempt ? holders.unparked_in_group : holders.unparked_outside_group) +=
        segment.keys[id].extent.size();
  }
  return holders;
}

PinTotals pins_of(const Segment& segment, Id slot) {
  PinTotals totals;
  for_each_pin(segment, slot, kViewOrHold, [&](Id id) {
    ++totals.blocks;
    const Condition condition = segment.entries[id].condition;
    totals.bytes += charge_of(segment, id, condition);
    if (condition.phase == Phase::kDoomed)
      totals.removed_bytes += charge_of(segment, id, condition);
  });
  return totals;
}

std::string describe_worker(const Segment& segment, Id slot) {
  return fmt::format("pid {} ({})", segment.slots[slot].pid.load(),
                     quote_name(segment::load_text(segment.slots[slot].command)));
}

}  // namespace spillway::store
