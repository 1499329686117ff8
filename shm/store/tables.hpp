#pragma once

#include <algorithm>

#include "shm/store/lock.hpp"

// Rows for the store's tables.
namespace spillway::store {

// Enters the pools and the empty directory in the books of a segment that nobody uses yet.
void open_books(const Segment& segment);

// For the tables of blocks, name tails, groups and tasks.
inline bool has_spare_row(const Locked& locked, Table table) {
  const segment::Control& control = locked.control;
  const alloc::Slab& slab = table == Table::kBlocks      ? control.blocks
                            : table == Table::kNameTails ? control.name_tails
                            : table == Table::kGroups    ? control.groups
                                                         : control.tasks;
  return slab.used + 1 < locked.segment.rows(table);
}

// Whether the table of expiries covers any row that the table of blocks could give out next.
inline bool next_row_can_expire(const Locked& locked) {
  return locked.segment.rows(Table::kExpiries) >=
         std::min(locked.control.blocks.high_water + 2, locked.segment.rows(Table::kBlocks));
}

// For a table that has just given out a row. Huge pages take milliseconds to back, so once a table
// grows by those, the coordinator is asked to start on them a little ahead.
inline void note_row_taken(Locked& locked, Table table, const alloc::Slab& slab) {
  constexpr std::uint32_t kRowsAhead = 8192;
  if (slab.used + kRowsAhead != locked.segment.rows(table) || slab.used < kRowsAhead) return;
  locked.control.rows_wanted[static_cast<std::size_t>(table)] = true;
  locked.wake_coordinator();
}

// Adds rows, unlocking while it backs them. Fails with kNoSpace at the table's limit or the
// machine's, and then has the lock.
Status grow(Lock& lock, Table table, const segment::Patience& patience);
// For the coordinator: grows the tables that have asked for it.
Status grow_ahead(Lock& lock, const segment::Patience& patience);
// Returns with a row to spare, or fails as grow() does.
Status ensure_spare_row(Lock& lock, Table table, const segment::Patience& patience);

}  // namespace spillway::store
