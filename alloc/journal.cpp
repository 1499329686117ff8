#include "alloc/journal.hpp"

namespace spillway::alloc {

void Journal::recover() {
  std::uint64_t left = progress.load(std::memory_order_acquire);
  if ((left & kCommitted) != 0) {
    finish_redo(left);
  } else {
    while (left != 0) {
      apply(undo[--left]);
      progress.store(left, std::memory_order_release);
    }
  }
  close();
}

}  // namespace spillway::alloc
