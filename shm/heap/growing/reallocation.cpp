#include <algorithm>
#include <utility>
#include <vector>

#include "shm/heap/growing/growing_heap.hpp"

namespace spillway::heap {

void* GrowingHeap::reallocate(void* block, std::size_t old_bytes, std::size_t bytes,
                              std::size_t alignment) {
  auto* const start = static_cast<std::byte*>(block);
  const std::size_t old_last = last_byte(old_bytes, alignment);
  const std::size_t last = last_byte(bytes, alignment);
  if (last <= old_last) return shrink(start, old_bytes, bytes, alignment);
  if (old_last >= kLargestInChunk && last < source_.pool_size())
    return enlarge(start, old_bytes, bytes, alignment);
  return move_to(allocate(bytes, alignment), block, old_bytes, bytes, alignment);
}

void* GrowingHeap::enlarge(std::byte* block, std::size_t old_bytes, std::size_t bytes,
                           std::size_t alignment) {
  FreeSpace::Request request{last_byte(bytes, alignment) + 1, alignment};
  std::uint64_t old_size = 0;
  {
    const Lock lock(*this);
    if (evacuated_) refuse(bytes, kEvacuated);
    old_size = free_space_.region_at(block).size();
  }
  if (request.size <= old_size) return block;
  // A copy into memory that is mapped already is quicker than new pages.
  if (void* unused = try_allocate(bytes, request, nullptr))
    return move_to(unused, block, old_bytes, bytes, alignment);

  // Tiny steps would each cost a page, and a mapping in every later step.
  request.size = std::max(request.size, old_size + std::max(old_size / 32, kSlab));
  const Region::Shape shape = request.shape();
  const auto extend = [&](std::vector<Page> pages) {
    const Lock lock(*this);
    if (evacuated_) refuse(bytes, kEvacuated);
    const Result<std::byte*> moved = free_space_.extend(block, pages, shape);
    if (!moved) refuse(bytes, moved.message());
    return *moved;
  };
  void* moved = grow(bytes, shape.size - old_size, extend, [] { return nullptr; });
  Region::populate({static_cast<std::byte*>(moved), shape.size});
  return moved;
}

// A copy is worth making only if it gives much back, and with no room for one the block stays.
void* GrowingHeap::shrink(std::byte* block, std::size_t old_bytes, std::size_t bytes,
                          std::size_t alignment) {
  const FreeSpace::Request old{last_byte(old_bytes, alignment) + 1, alignment};
  const FreeSpace::Request request{last_byte(bytes, alignment) + 1, alignment};
  const bool in_slab = old.size <= kLargestInSlab;
  if (request.size == old.size || (in_slab && request.size >= old.size / 2)) return block;
  if (!request.is_run()) {
    const Lock lock(*this);
    if (evacuated_) refuse(bytes, kEvacuated);
    if (free_space_.region_at(block).suits(request.shape())) return block;
  }
  if (void* smaller = allocate_if_room(bytes, alignment))
    return move_to(smaller, block, old_bytes, bytes, alignment);
  if (in_slab || !request.is_run()) return block;  // Its address is enough to free it by.

  const Lock lock(*this);
  if (evacuated_) refuse(bytes, kEvacuated);
  const Result<std::byte*> kept = free_space_.keep_oversized(block, old);
  if (!kept) refuse(bytes, kept.message());
  return *kept;
}

}  // namespace spillway::heap
