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
// be unregistered, so an arena lasts as long as the process and shows one page after another. When
// it shows none it is private memory, which mimalloc may touch harmlessly.
//
// mimalloc keeps metadata at the front of an arena and at fixed steps within it, and links it to
// that of other heaps. These bytes always stay private, so the metadata is still sound when a page
// has been taken away and overwritten, and a page need not be zeroed.
class Arena {
 public:
  // For a page of this size. Fails with kNoSpace once mimalloc has no arena left, and with kIo.
  static Result<Arena> create(std::uint64_t size);

  bool can_show(std::uint64_t size) const;
  // Maps `page`, a whole number of units, at the end of the arena.
  Status show(std::span<std::byte> page);
  // Some releases of version 3 also keep metadata among the blocks. This copies it for the next
  // hide() to put back, which a heap that is yet to be destroyed needs.
  void save_headers();
  void drop_headers() { headers_.clear(); }
  // Puts private zeroes in the page's place. Safe between fork and exec.
  void hide() noexcept;

  // A heap of the calling thread that can allocate only from the last `size` bytes, or null.
  MimallocHeap* new_heap(std::uint64_t size) const;

  // A block made of many of the heap's, mapped side by side outside the arena, or null. Releases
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

  Arena(std::byte* start, std::uint64_t capacity, Mimalloc::ArenaId id)
      : start_(start), capacity_(capacity), id_(id) {}

  std::byte* first_shown() const { return start_ + capacity_ - shown_; }
  template <typename Visit>
  void for_each_shared_range(Visit visit) const;
  bool map_page(std::span<std::byte> in_arena, std::byte* to) const;
  bool measure_metadata();
  bool plug_front(MimallocHeap* heap, std::uint64_t size) const;

  std::byte* start_;
  std::uint64_t capacity_;
  Mimalloc::ArenaId id_;
  std::uint64_t metadata_ = 0;  // At the front.
  std::uint64_t shown_ = 0;
  std::byte* page_ = nullptr;  // Its first whole system page.
  std::vector<std::array<std::byte, 512>> headers_;
  std::vector<Joined> joined_;
};

}  // namespace spillway::heap
