// The C interface of libspillway_heap: a heap in a task's execution memory, which is charged as it
// grows and shrinks. The rules of spillway.h hold, and heap.hpp has the details.
#ifndef SPILLWAY_HEAP_H
#define SPILLWAY_HEAP_H

#include "spillway/spillway.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// It serves many threads at once. Its blocks lose their contents when its task ends.
typedef struct spillway_heap spillway_heap;

spillway_code spillway_task_create_heap(spillway_task* task,
                                        const spillway_execution_options* options,
                                        spillway_heap** heap);
// Charged to the consumer, in its pool and with its wait.
spillway_code spillway_consumer_create_heap(spillway_consumer* consumer, spillway_heap** heap);

// A block has no header, so each later call names the size and the alignment that it has. An
// alignment is a power of two, or 0 for that of malloc().

// Not zeroed. May evict blocks, wait for the task's share and run its consumers' spill callbacks.
// If that does not do, for whatever reason, it fails with SPILLWAY_NO_MEMORY.
spillway_code spillway_heap_allocate(spillway_heap* heap, size_t size, size_t alignment,
                                     void** block);
// As realloc() of `*block`, which may be null. A failure leaves it as it was.
spillway_code spillway_heap_reallocate(spillway_heap* heap, void** block, size_t old_size,
                                       size_t size, size_t alignment);
// Null is ignored.
void spillway_heap_deallocate(spillway_heap* heap, void* block, size_t size, size_t alignment);

// What it is charged now.
uint64_t spillway_heap_size(const spillway_heap* heap);
// Gives back what it keeps for reuse.
void spillway_heap_trim(spillway_heap* heap);
// Frees all its blocks too.
void spillway_heap_free(spillway_heap* heap);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
