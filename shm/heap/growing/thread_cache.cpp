#include "shm/heap/growing/thread_cache.hpp"

#include <utility>

namespace spillway::heap {

Slab ThreadCache::no_slab_;

void* ThreadCache::take_from_next(unsigned size_class) {
  Slab*& current = current_[size_class];
  if (current != &no_slab_) current->state.set(Slab::State::kFull);
  current = &no_slab_;

  Slabs& source = partial_[size_class].empty() ? empty_ : partial_[size_class];
  if (source.empty()) return nullptr;
  current = &source.front();
  source.pop_front();
  if (&source == &empty_) current->format(size_class);
  current->state.set(Slab::State::kCurrent);
  return take(size_class);
}

bool ThreadCache::refile(Slab& slab) {
  Slabs& partial = partial_[slab.size_class];
  if (slab.state == Slab::State::kFull) {
    slab.state.set(Slab::State::kPartial);
    partial.push_back(slab);
  }
  if (slab.used != 0) return slab.used == slab.pending;
  partial.erase(partial.iterator_to(slab));
  add_empty(slab);
  return is_over_allowance();
}

bool ThreadCache::post(Slab& slab, void* block) {
  constexpr std::size_t kSlabsWorthClosing = 4;
  inbox_ = new (block) FreeBlock{inbox_};
  slab.pending.set(slab.pending + 1);
  return slab.pending == slab.used && slab.state != Slab::State::kCurrent &&
         ++slabs_in_inbox_ >= kSlabsWorthClosing;
}

void ThreadCache::empty_inbox() {
  while (inbox_ != nullptr) {
    FreeBlock* block = std::exchange(inbox_, inbox_->next);
    Slab& slab = *Slab::of(block);
    slab.pending.set(slab.pending - 1);
    if (put(slab, block)) refile(slab);
  }
  slabs_in_inbox_ = 0;
}

void ThreadCache::add_empty(Slab& slab) {
  slab.owner.set(this);
  slab.state.set(Slab::State::kEmpty);
  empty_.push_front(slab);
}

bool ThreadCache::take_over_partial(ThreadCache& closed, unsigned size_class) {
  Slabs& theirs = closed.partial_[size_class];
  if (theirs.empty()) return false;
  Slab& slab = theirs.front();
  theirs.pop_front();
  slab.owner.set(this);
  partial_[size_class].push_back(slab);
  return true;
}

Slabs ThreadCache::shed() {
  for (Slab*& current : current_) {
    if (current == &no_slab_) continue;
    Slab& slab = *std::exchange(current, &no_slab_);
    slab.state.set(Slab::State::kFull);
    if (slab.used != slab.capacity) refile(slab);
  }
  allowance_ = 0;
  return std::move(empty_);
}

}  // namespace spillway::heap
