#pragma once

#include "shm/store/transactions/life.hpp"

// Following the store's lists without its lock.
namespace spillway::store {

// A list that changes under us can lead astray, but only to other rows, and not for ever.
template <typename Next, typename Visit>
void follow_unlocked(const Segment& segment, Table table, Id id, Next next, Visit visit) {
  for (Id left = segment.mapped_rows(table); id != kNil && left > 0 && segment.reaches(table, id);
       --left) {
    if (!visit(id)) return;
    id = next(id);
  }
}

// A worker's drafts, or a task's pages.
template <typename Visit>
void for_each_of_list(const Segment& segment, const alloc::List& list, Visit visit) {
  follow_unlocked(
      segment, Table::kBlocks, list.first,
      [&](Id id) { return segment.entries[id].in_list.next.get(); },
      [&](Id id) {
        const Condition condition = segment.entries[id].condition;
        const bool on_track = is_unsealed(condition) || condition.phase == Phase::kPage;
        if (on_track) visit(id, condition);
        return on_track;
      });
}

template <typename Visit>
void for_each_task_of(const Segment& segment, Id slot, Visit visit) {
  follow_unlocked(
      segment, Table::kTasks, segment.slots[slot].tasks.first,
      [&](Id task) { return segment.tasks[task].in_slot.next.get(); },
      [&](Id task) {
        visit(task);
        return segment.tasks[task].slot == slot;
      });
}

template <typename Visit>
void for_each_draft_and_page(const Segment& segment, Visit visit) {
  for (Id slot = segment::kFirstWorkerSlot; slot < segment.mapped_slots(); ++slot) {
    for_each_of_list(segment, segment.slots[slot].drafts, visit);
    for_each_task_of(segment, slot,
                     [&](Id task) { for_each_of_list(segment, segment.tasks[task].pages, visit); });
  }
}

}  // namespace spillway::store
