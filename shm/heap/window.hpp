#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "shm/heap/mimalloc_api.hpp"

namespace spillway::heap {

// A range of addresses that mimalloc knows as an arena. Arenas must be aligned, number 64 at most
// and cannot be unregistered, so a window lasts as long as the process and shows one page after
// another. When it shows none it is private memory, which mimalloc may touch harmlessly.
//
// mimalloc keeps its books in the first 64 KiB of each unit, and links them to those of the
// thread's other heaps. These bytes always stay private, so the books are still sound when a page
// has been taken away and overwritten, and a page need not be zeroed.
class Window {
 public:
  // Fails with kNoSpace once mimalloc has no arena left, and with kIo.
  static Result<Window> create(std::uint64_t capacity);

  // Maps `page`, a whole number of units, at the end of the window.
  Status show(std::span<std::byte> page);
  // Puts private zeroes in the page's place. Safe between fork and exec.
  void hide() noexcept;

  // A heap of the calling thread that can allocate only from the last `size` bytes, or null.
  mi_heap_t* new_heap(std::uint64_t size) const;

  std::uint64_t capacity() const { return capacity_; }
  bool showing() const { return shown_ != 0; }

 private:
  Window(std::byte* start, std::uint64_t capacity, mi_arena_id_t arena)
      : start_(start), capacity_(capacity), arena_(arena) {}

  bool plug_front(mi_heap_t* heap, std::uint64_t size) const;

  std::byte* start_;
  std::uint64_t capacity_;
  mi_arena_id_t arena_;
  std::uint64_t shown_ = 0;
};

}  // namespace spillway::heap
