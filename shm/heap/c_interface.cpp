#include <bit>

#include "shm/c/handles.hpp"
#include "spillway/heap.h"
#include "spillway/heap.hpp"

struct spillway_heap {
  spillway::TaskHeap heap;
  std::pmr::memory_resource* resource = heap.resource();
};

namespace spillway::c {
namespace {

std::size_t or_usual(std::size_t alignment) {
  return alignment != 0 ? alignment : alignof(std::max_align_t);
}

// The heap's refusal is a bad_alloc, which guarded() would put down to malloc.
template <typename Call>
spillway_code allocating(std::size_t alignment, Call call) {
  return guarded([&]() -> spillway_code {
    try {
      if (!std::has_single_bit(or_usual(alignment))) {
        refuse("alignment cannot be " + std::to_string(alignment) + ": give a power of two, or 0");
      }
      call(or_usual(alignment));
      return SPILLWAY_OK;
    } catch (const std::bad_alloc& refusal) {
      return spillway_fail(SPILLWAY_NO_MEMORY, refusal.what(), SPILLWAY_STRLEN);
    }
  });
}

}  // namespace
}  // namespace spillway::c

namespace c = spillway::c;

spillway_code spillway_task_create_heap(spillway_task* task,
                                        const spillway_execution_options* options,
                                        spillway_heap** heap) {
  return c::guarded([&] {
    auto& out = c::output(heap, "heap");
    return c::hand_out(
        spillway::TaskHeap::create(c::required(task, "task").task, c::execution_options(options)),
        out);
  });
}

spillway_code spillway_consumer_create_heap(spillway_consumer* consumer, spillway_heap** heap) {
  return c::guarded([&] {
    auto& out = c::output(heap, "heap");
    return c::hand_out(spillway::TaskHeap::create(c::required(consumer, "consumer").consumer), out);
  });
}

spillway_code spillway_heap_allocate(spillway_heap* heap, size_t size, size_t alignment,
                                     void** block) {
  if (block != nullptr) *block = nullptr;
  return c::allocating(alignment, [&](std::size_t aligned) {
    void*& out = c::required(block, "block");
    out = c::required(heap, "heap").resource->allocate(size, aligned);
  });
}

spillway_code spillway_heap_reallocate(spillway_heap* heap, void** block, size_t old_size,
                                       size_t size, size_t alignment) {
  return c::allocating(alignment, [&](std::size_t aligned) {
    void*& in_out = c::required(block, "block");
    in_out = c::required(heap, "heap").heap.reallocate(in_out, old_size, size, aligned);
  });
}

void spillway_heap_deallocate(spillway_heap* heap, void* block, size_t size, size_t alignment) {
  if (heap != nullptr && block != nullptr)
    heap->resource->deallocate(block, size, c::or_usual(alignment));
}

uint64_t spillway_heap_size(const spillway_heap* heap) {
  return heap != nullptr ? heap->heap.size() : 0;
}

void spillway_heap_trim(spillway_heap* heap) {
  if (heap != nullptr) heap->heap.trim();
}

void spillway_heap_free(spillway_heap* heap) { delete heap; }
