#pragma once

#include <mimalloc.h>

#include "spillway/status.hpp"

namespace spillway::heap {

// Distributions build mimalloc to replace malloc and operator new in whatever links it. We load it
// at run time instead, in a scope of its own, where no other code can find its symbols.
struct Mimalloc {
  decltype(&mi_manage_os_memory_ex) manage_os_memory_ex;
  decltype(&mi_heap_new_in_arena) heap_new_in_arena;
  decltype(&mi_heap_malloc) heap_malloc;
  decltype(&mi_heap_malloc_aligned) heap_malloc_aligned;
  decltype(&mi_heap_collect) heap_collect;
  decltype(&mi_heap_destroy) heap_destroy;
  decltype(&mi_free) free;
};

// Loads it on the first call, for good. Fails with kIo.
const Result<Mimalloc>& mimalloc();

}  // namespace spillway::heap
