#pragma once

#include <bit>
#include <cstdint>
#include <functional>

#include "shm/store/transactions/lock.hpp"

// Taking back what stashes have set aside. None of it waits for a stash's worker.
namespace spillway::store {

// A set of stashes has a bit for each.
template <typename Visit>
void for_each_stash(std::uint64_t stashes, Visit visit) {
  for (; stashes != 0; stashes &= stashes - 1)
    visit(static_cast<std::size_t>(std::countr_zero(stashes)));
}
std::uint64_t open_stashes_of(const Segment& segment, Pool pool);
// Those that have tallies for a group.
std::uint64_t stashes_with(const Segment& segment, Id group);
// Null if it has no latch. It takes no lock.
std::atomic<std::uint64_t>* bucket_latched_by(const Segment& segment, std::size_t index);

// Frees the spare in a cell that is the caller's, and commits.
void free_spare(Locked& locked, segment::Stash& stash, std::size_t cell);

// False if a thread has its turn.
bool try_close_stash(Locked& locked, std::size_t index);
// Closes each, or else takes all from it but what its turn has in hand, and recalls it.
Status close_stashes(Lock& lock, std::uint64_t stashes, const segment::WaitLimit& wait_limit);
// For one whose worker is dead or leaving. It finishes or undoes that one's last change.
void close_deserted_stash(Locked& locked, std::size_t index);
Status close_stashes_of(Lock& lock, Id slot, const segment::WaitLimit& wait_limit);

// For a look at all the metadata: afterwards no stash changes them while the lock is held. It waits
// for any that has a latch, and bars new ones for a moment, so that it is not outrun.
Status quiet_stashes(Lock& lock, const segment::WaitLimit& wait_limit);
void bar_stashes(const Segment& segment);
bool are_stashes_barred(const Segment& segment);
void unbar_stashes(const Segment& segment);

// The rows that cannot be had until a stash's turn ends: spares in hand, and the blocks of a bucket
// that it has latched. It takes no lock.
void for_each_row_in_hand(const Segment& segment,
                          const std::function<void(segment::Stash&, Id)>& visit);

}  // namespace spillway::store
