#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "shm/heap/fixed/mimalloc_api.hpp"
#include "shm/heap/mapping.hpp"

namespace spillway::heap {

// A range of addresses that mimalloc knows as an arena. Arenas must be aligned, are few and cannot
// be unregistered, so a window lasts as long as the process and shows one page after another. When
// it shows none it is private memory, which mimalloc may touch harmlessly.
//
// mimalloc keeps books at the front of an arena and at fixed steps within it, and links them to
// those of other heaps. These bytes always stay private, so the books are still sound when a page
// has been taken away and overwritten, and a page need not be zeroed.
class Window {
 public:
  // For a page of this size. Fails with kNoSpace once mimalloc has no arena left, and with kIo.
  static Result<Window> create(std::uint64_t size);

  bool can_show(std::uint64_t size) const;
  // Maps `page`, a whole number of units, at the end of the window.
  Status show(std::span<std::byte> page);
  // Some releases of version 3 also keep books among the blocks. This copies them for the next
  // hide() to put back, which a heap that is yet to be destroyed needs.
  void save_headers();
  void drop_headers() { headers_.clear(); }
  // Puts private zeroes in the page's place. Safe between fork and exec.
  void hide() noexcept;

  // A heap of the calling thread that can allocate only from the last `size` bytes, or null.
  MimallocHeap* new_heap(std::uint64_t size) const;

  // A block made of many of the heap's, mapped side by side outside the window, or null. Releases
  // after 2.0 refuse one of several units, or a large alignment, even in an arena with the room.
  void* allocate_joined(MimallocHeap* heap, std::uint64_t size, std::uint64_t alignment);
  void free_joined(void* block, bool heap_lives);
  void unmap_joined();

  bool contains(const void* block) const {
    return address_of(block) - address_of(start_) < capacity_;
  }
  std::uint64_t capacity() const { return capacity_; }
  bool showing() const { return shown_ != 0; }

 private:
  struct Joined {
    std::span<std::byte> bytes;
    std::vector<void*> pieces;
  };

  Window(std::byte* start, std::uint64_t capacity, Mimalloc::Arena arena)
      : start_(start), capacity_(capacity), arena_(arena) {}

  std::byte* first_shown() const { return start_ + capacity_ - shown_; }
  template <typename Visit>
  void for_each_shared_range(Visit visit) const;
  bool map_page(std::span<std::byte> in_window, std::byte* to) const;
  bool measure_books();
  bool plug_front(MimallocHeap* heap, std::uint64_t size) const;

  std::byte* start_;
  std::uint64_t capacity_;
  Mimalloc::Arena arena_;
  std::uint64_t books_ = 0;  // At the front.
  std::uint64_t shown_ = 0;
  std::byte* page_ = nullptr;  // Its first whole system page.
  std::vector<std::array<std::byte, 512>> headers_;
  std::vector<Joined> joined_;
};

}  // namespace spillway::heap
