#include <utility>

#include "shm/heap/fixed/fixed_heap.hpp"
#include "shm/heap/growing/growing_heap.hpp"
#include "spillway/heap.hpp"

namespace spillway {

class TaskHeap::Resource {
 public:
  // Shared only for the length of a call: with the task, a thread that exits, or a spill.
  std::shared_ptr<heap::Heap> heap;

  static TaskHeap wrap(std::shared_ptr<heap::Heap> heap) {
    return TaskHeap(std::make_unique<Resource>(Resource{std::move(heap)}));
  }
  static Result<TaskHeap> grow_from(Result<detail::PageSource> source) {
    if (!source) return source.status();
    return wrap(heap::GrowingHeap::create(*std::move(source)));
  }
};

Result<TaskHeap> TaskHeap::create(Task& task, const ExecutionOptions& options) {
  return Resource::grow_from(detail::PageSource::open(task, options));
}

Result<TaskHeap> TaskHeap::create(Consumer& consumer) {
  return Resource::grow_from(detail::PageSource::open(consumer));
}

Result<TaskHeap> TaskHeap::create(Task& task, std::uint64_t size, std::optional<Timeout> wait) {
  auto heap = heap::create_fixed_heap(task, size, wait);
  if (!heap) return heap.status();
  return Resource::wrap(*std::move(heap));
}

TaskHeap::TaskHeap(std::unique_ptr<Resource> resource) : resource_(std::move(resource)) {}
TaskHeap::TaskHeap(TaskHeap&& other) noexcept = default;
TaskHeap& TaskHeap::operator=(TaskHeap&& other) noexcept = default;
TaskHeap::~TaskHeap() = default;

std::pmr::memory_resource* TaskHeap::resource() const {
  return resource_ ? resource_->heap.get() : std::pmr::null_memory_resource();
}

std::uint64_t TaskHeap::size() const { return resource_ ? resource_->heap->size() : 0; }

void* TaskHeap::reallocate(void* block, std::size_t old_size, std::size_t size,
                           std::size_t alignment) const {
  return reallocate_in(resource(), block, old_size, size, alignment);
}

void* TaskHeap::reallocate_in(std::pmr::memory_resource* resource, void* block,
                              std::size_t old_size, std::size_t size, std::size_t alignment) {
  if (resource == std::pmr::null_memory_resource()) throw std::bad_alloc();
  auto* const heap = static_cast<heap::Heap*>(resource);
  if (block == nullptr) return heap->allocate(size, alignment);
  return heap->reallocate(block, old_size, size, alignment);
}

void TaskHeap::trim() const {
  if (resource_) resource_->heap->trim();
}

}  // namespace spillway
