#include <algorithm>
#include <cstddef>
#include <limits>
#include <new>
#include <string>
#include <utility>

#include "shm/heap/lease.hpp"
#include "spillway/heap.hpp"

namespace spillway {
namespace {

class AllocationRefused final : public std::bad_alloc {
 public:
  explicit AllocationRefused(std::string message)
      : message_(std::make_shared<const std::string>(std::move(message))) {}
  const char* what() const noexcept override { return message_->c_str(); }

 private:
  std::shared_ptr<const std::string> message_;  // Copying an exception must not throw.
};

}  // namespace

class TaskHeap::Resource final : public std::pmr::memory_resource {
 public:
  Resource(Page page, std::uint64_t size, heap::Lease& lease)
      : page_(std::move(page)), size_(size), lease_(lease), mimalloc_(*heap::mimalloc()) {}
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  ~Resource() override { lease_.release(); }

  std::uint64_t size() const { return size_; }

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    mi_heap_t* heap = lease_.own_heap();
    if (!still_ours() || heap == nullptr) refuse(bytes);
    // Any block of at least that size has the fundamental alignment. The aligned call would pad the
    // request, which costs a power of two a whole size class.
    void* pointer = alignment <= alignof(std::max_align_t)
                        ? mimalloc_.heap_malloc(heap, std::max(bytes, alignment))
                        : mimalloc_.heap_malloc_aligned(heap, bytes, alignment);
    if (pointer == nullptr) refuse(bytes);
    return pointer;
  }

  void do_deallocate(void* pointer, std::size_t, std::size_t) override {
    if (!still_ours()) return;
    if (lease_.own_heap() != nullptr) {
      mimalloc_.free(pointer);
    } else {
      lease_.free_from_other_thread(pointer);
    }
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  // Hiding a lost page at first notice also keeps late destructors from writing to it.
  bool still_ours() {
    if (!page_.bytes().empty()) return true;
    lease_.hide();
    return false;
  }

  [[noreturn, gnu::cold]] void refuse(std::size_t bytes) const {
    const char* cause = "it is full; create a larger one, or free something";
    if (!lease_.showing()) {
      cause = "its task has ended, or this process is a fork of the one that created it";
    } else if (lease_.own_heap() == nullptr) {
      cause = "only the thread that created it may allocate; create one heap for each thread";
    }
    throw AllocationRefused("cannot allocate " + format_size(bytes) + " from a task heap of " +
                            format_size(size_) + ": " + cause);
  }

  Page page_;
  std::uint64_t size_;
  heap::Lease& lease_;
  heap::Mimalloc mimalloc_;
};

Result<TaskHeap> TaskHeap::create(Task& task, std::uint64_t size, std::optional<Timeout> wait) {
  if (size == 0 || size > std::numeric_limits<std::uint64_t>::max() - kUnit) {
    return Status(Code::kInvalidArgument, "a task heap cannot have a size of " + format_size(size));
  }
  if (!heap::mimalloc()) return heap::mimalloc().status();

  const std::uint64_t rounded = (size + kUnit - 1) / kUnit * kUnit;
  auto page = task.allocate(rounded, {.pool = Pool::kOnHeap, .wait = wait});
  if (!page) {
    return Status(page.code(), "cannot create a task heap of " + format_size(rounded) +
                                   " (heaps come in units of " + format_size(kUnit) +
                                   ", from the on-heap-like pool): " + page.message());
  }
  const std::span<std::byte> bytes = page->bytes();
  if (bytes.empty()) return Status(Code::kInvalidArgument, "the heap's task has ended");
  const auto lease = heap::Lease::acquire(bytes);
  if (!lease) return lease.status();
  return TaskHeap(std::make_unique<Resource>(*std::move(page), rounded, **lease));
}

TaskHeap::TaskHeap(std::unique_ptr<Resource> resource) : resource_(std::move(resource)) {}
TaskHeap::TaskHeap(TaskHeap&& other) noexcept = default;
TaskHeap& TaskHeap::operator=(TaskHeap&& other) noexcept = default;
TaskHeap::~TaskHeap() = default;

std::pmr::memory_resource* TaskHeap::resource() const {
  return resource_ ? resource_.get() : std::pmr::null_memory_resource();
}

std::uint64_t TaskHeap::size() const { return resource_ ? resource_->size() : 0; }

}  // namespace spillway
