#pragma once

#include <array>
#include <cstddef>

#include "shm/heap/growing/biased_lock.hpp"
#include "shm/heap/growing/slab.hpp"

namespace spillway::heap {

// The slabs of one thread in one heap: a single-threaded allocator. Its thread uses it inside the
// biased lock or under the heap's mutex, and any other under the mutex once the biased lock is
// closed. It outlasts its thread, and passes to the next that needs one.
class alignas(64) ThreadCache {
 public:
  ThreadCache() { current_.fill(&no_slab_); }

  BiasedLock bias;

  // From the class's current slab, or null.
  void* take(unsigned size_class) {
    Slab& slab = *current_[size_class];
    const std::uint16_t used = slab.used;
    if (used == slab.capacity) [[unlikely]]
      return nullptr;
    slab.used.set(used + 1);
    if (FreeBlock* block = slab.freed) {
      slab.freed = block->next;
      return block;
    }
    std::byte* block = slab.fresh;
    slab.fresh += slab.block_size;
    return block;
  }
  // After take() has failed: moves on to the next slab, or gives null if the cache has none.
  void* take_from_next(unsigned size_class);

  // If this is true, refile() must follow.
  static bool put(Slab& slab, void* block) {
    slab.freed = new (block) FreeBlock{slab.freed};
    const std::uint16_t used = slab.used - 1;
    slab.used.set(used);
    const Slab::State state = slab.state;
    // Added up, because the branches of && and || could not be predicted.
    return int{state == Slab::State::kFull} + int{used == slab.pending} * int(state) != 0;
  }
  // Whether the cache now has something to give the heap.
  bool refile(Slab& slab);

  // The rest need the heap's mutex.

  // Takes a block from another thread, with the biased lock open or not. Returns whether the inbox
  // now keeps enough slabs from being empty to be worth closing the biased lock for.
  bool post(Slab& slab, void* block);
  void empty_inbox();

  void add_empty(Slab& slab);
  bool take_over_partial(ThreadCache& closed, unsigned size_class);
  // How many empty slabs it may keep.
  void allow(std::size_t slabs) { allowance_ = slabs; }
  bool is_over_allowance() const { return empty_.size() > allowance_; }
  // Gives up every empty slab, and keeps none until the next allow(): when a large container dies,
  // the last few could each pin a chunk.
  Slabs shed();

  bool has_thread = false;

 private:
  static Slab no_slab_;  // Always full, and never written.

  std::array<Slab*, kSizeClasses> current_;
  std::array<Slabs, kSizeClasses> partial_;  // Oldest first, as those have gathered most room.
  Slabs empty_;
  std::size_t allowance_ = 0;

  alignas(64) FreeBlock* inbox_ = nullptr;
  std::size_t slabs_in_inbox_ = 0;
};

}  // namespace spillway::heap
