#pragma once

#include <algorithm>

#include "shm/store/transactions/lock.hpp"

// Rows for the store's tables.
namespace spillway::store {

// Enters the pools and the empty directory in the metadata of a segment that nobody uses yet.
void initialize_metadata(const Segment& segment);

// For the tables of blocks, name tails, groups and tasks: how many more entries are sure to fit.
inline std::uint32_t free_rows(const Locked& locked, Table table) {
  const segment::Control& control = locked.control;
  const std::uint32_t rows = locked.segment.rows(table) - 1;
  if (table == Table::kNameTails)
    return (rows - control.name_tails.high_water) / segment::NameTail::kMostRows;
  const alloc::IdAllocator& ids = table == Table::kBlocks   ? control.blocks
                                  : table == Table::kGroups ? control.groups
                                                            : control.tasks;
  return rows - ids.used;
}
inline bool has_free_row(const Locked& locked, Table table) {
  return free_rows(locked, table) != 0;
}

// Whether the table of expiries covers any row that the table of blocks could give out next.
inline bool next_row_can_expire(const Locked& locked) {
  return locked.segment.rows(Table::kExpiries) >=
         std::min(locked.control.blocks.high_water + 2, locked.segment.rows(Table::kBlocks));
}

// For a table that has just given out `count` rows, and so has `used`. Huge pages take milliseconds
// to back, so once a table grows by those, the coordinator is asked to start on them a little
// ahead.
inline void note_rows_taken(Locked& locked, Table table, std::uint32_t used, std::uint32_t count) {
  const std::uint32_t ahead = table == Table::kBlocks ? 8192 : 32768;
  // It wraps unless these rows have crossed the mark.
  if (used + ahead - locked.segment.rows(table) >= count || used < ahead) return;
  locked.control.rows_wanted[static_cast<std::size_t>(table)] = true;
  locked.wake_coordinator();
}

// Adds rows, unlocking while it backs them. Fails with kNoSpace at the table's limit or the
// machine's, and then has the lock.
Status grow(Lock& lock, Table table, const segment::WaitLimit& wait_limit);
// For the coordinator: grows the tables that have asked for it.
Status grow_ahead(Lock& lock, const segment::WaitLimit& wait_limit);
// Returns with a row to spare, or fails as grow() does.
Status ensure_free_row(Lock& lock, Table table, const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
