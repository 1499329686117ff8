#pragma once

#include <cstdint>
#include <optional>

#include "shm/store/blocks/blocks.hpp"

// Execution memory.
namespace spillway::store {

inline segment::TaskEntry::InPool& share_of(const Segment& segment, Id task, Pool pool) {
  return segment.tasks[task].pools[static_cast<std::size_t>(pool)];
}

Result<Id> start_task(Lock& lock, const segment::WaitLimit& wait_limit);
// False if it has more pages than one hold of the lock may free: call it again.
bool end_task(Locked& locked, Id task);
// For one who cannot get the lock: its next holders end the task.
void abandon_task(const Segment& segment, Id task);

// Enters the task in the pool's table of active tasks.
void activate(Locked& locked, Id task, Pool pool);
// What an active task is granted now of `size` bytes, or nothing if it must wait.
std::optional<std::uint64_t> grant_execution(Locked& locked, Id task, Pool pool,
                                             std::uint64_t size);
// What the task may come to hold as things stand, counting it as active.
std::uint64_t fair_share(Locked& locked, Id task, Pool pool);
// For an active task. False, and nothing changes, if the pool has too little free.
bool try_set_minimum(Locked& locked, Id task, Pool pool, std::uint64_t minimum);
// Gives back up to `size` bytes that are not pages.
void release_execution(Locked& locked, Id task, Pool pool, std::uint64_t size);
// Carries out the releases that found the lock busy.
void catch_up_releases(Locked& locked, Id task);

// Turns `charge` reserved bytes into a page, which may have to wait for its extent. Needs a
// row of blocks to spare.
Id open_page(Locked& locked, Id task, Pool pool, std::uint64_t charge);
void free_page(Locked& locked, Id page);
// What the pool must have free to seal `length` bytes of the page: its task's minimum stays
// charged.
std::uint64_t room_to_seal(const Locked& locked, Id page, std::uint64_t length);
// Must come before an owner's mark, so that freeing the page after a kill clears that.
void let_page_be_owned(Locked& locked, Id page);
// Makes a block of the page's first `length` bytes, in place of any sealed block of that name. It
// needs the name's site as it is now, no row lacking beside its own, and room_to_seal().
void seal_page(Locked& locked, Id page, const NewBlock& block, const NameSite& site,
               std::uint64_t length, TypeTag type);

// Whether the tasks that wait hold too much for any of them ever to go on, and this is the one to
// give up: of those that wait for a minimum, it has the least to lose. All agree on that one, so it
// takes no lock.
bool must_break_deadlock(const Segment& segment, Id task, Pool pool);

// Spilling for other tasks. These take no lock: a stale figure costs a needless spill, or a slice.

// What the task holds above its minimum and above 1/N of what storage leaves.
std::uint64_t excess_of(const Segment& segment, Id task, Pool pool);
// Asks each other task that listens and has an excess. False if there is none.
bool ask_others_to_spill(const Segment& segment, Id asker, Pool pool);
// Whether any of those has yet to answer.
bool is_spill_under_way(const Segment& segment, Id asker, Pool pool);

}  // namespace spillway::store
