#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "shm/heap/heap.hpp"
#include "spillway/task.hpp"

namespace spillway::heap {

// A mimalloc heap of the calling thread in one page. As TaskHeap::create() with a size.
Result<std::shared_ptr<Heap>> create_fixed_heap(Task& task, std::uint64_t size,
                                                std::optional<Timeout> wait);

}  // namespace spillway::heap
