#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "spillway/status.hpp"

namespace spillway::heap {

struct MimallocHeap;

// Distributions build mimalloc to replace malloc and operator new in whatever links it. We load it
// at run time instead, in a scope of its own, where no other code can find its symbols. So it may
// be of any version from 2.0.9, whichever one the build saw.
class Mimalloc {
 public:
  // Loads it on the first call, for good. Fails with kIo.
  static const Result<Mimalloc>& get();

  // An int in version 2, and a pointer in version 3.
  using ArenaId = std::intptr_t;
  // False if mimalloc takes no more.
  bool add_arena(std::span<std::byte> memory, ArenaId& arena) const;
  // One that heap_destroy() really destroys, or null.
  MimallocHeap* new_heap(ArenaId arena) const;

  // Version 2 cuts arenas into segments with their metadata in front. Version 3 has none.
  bool has_segments = true;
  void* (*heap_malloc)(MimallocHeap*, std::size_t size) = nullptr;
  void* (*heap_malloc_aligned)(MimallocHeap*, std::size_t size, std::size_t alignment) = nullptr;
  void (*heap_collect)(MimallocHeap*, bool force) = nullptr;
  void (*heap_destroy)(MimallocHeap*) = nullptr;
  void (*free)(void*) = nullptr;

 private:
  template <typename Id>
  struct ArenaCalls {
    bool load(void* library);
    bool add(std::span<std::byte> memory, ArenaId& arena) const;
    MimallocHeap* new_heap(ArenaId arena) const;

    bool (*manage)(void* start, std::size_t size, bool committed, bool pinned, bool zero,
                   int numa_node, bool exclusive, Id* arena) = nullptr;
    MimallocHeap* (*new_in_arena)(Id) = nullptr;
    // From 2.1.8 to 3.1, where the call above gives a heap that cannot be destroyed.
    MimallocHeap* (*new_ex)(int tag, bool allow_destroy, Id) = nullptr;
  };

  static Result<Mimalloc> load();

  ArenaCalls<int> version_2_;
  ArenaCalls<void*> version_3_;
};

}  // namespace spillway::heap
