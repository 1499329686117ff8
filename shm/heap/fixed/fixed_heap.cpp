#include "shm/heap/fixed/fixed_heap.hpp"

#include <algorithm>
#include <cstddef>
#include <limits>

#include "shm/client/tasks/page_source.hpp"
#include "shm/heap/fixed/arena_heap.hpp"
#include "spillway/heap.hpp"

namespace spillway::heap {
namespace {

class FixedHeap final : public Heap {
 public:
  FixedHeap(Page page, std::uint64_t size, Lease& lease)
      : page_(std::move(page)), size_(size), lease_(lease), mimalloc_(*Mimalloc::get()) {}
  FixedHeap(const FixedHeap&) = delete;
  FixedHeap& operator=(const FixedHeap&) = delete;
  ~FixedHeap() override { lease_.release(); }

  std::uint64_t size() const override { return size_; }
  void* reallocate(void* block, std::size_t old_bytes, std::size_t bytes,
                   std::size_t alignment) override {
    try {
      return move_to(allocate(bytes, alignment), block, old_bytes, bytes, alignment);
    } catch (const std::bad_alloc&) {
      if (bytes > old_bytes) throw;
      return block;  // mimalloc frees by address, so it can stay as large as it is.
    }
  }
  void trim() override {}
  void evacuate() noexcept override { lease_.hide(); }

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    MimallocHeap* heap = lease_.own_heap();
    if (heap == nullptr) refuse(bytes, why_not());
    // Any block of at least that size has the fundamental alignment. The aligned call would pad the
    // request, which costs a power of two a whole size class.
    void* pointer = alignment <= alignof(std::max_align_t)
                        ? mimalloc_.heap_malloc(heap, std::max(bytes, alignment))
                        : mimalloc_.heap_malloc_aligned(heap, bytes, alignment);
    if (lease_.contains(pointer)) [[likely]]
      return pointer;

    // Some releases refuse these, or go to the system for them.
    mimalloc_.free(pointer);
    const bool is_hard = bytes > TaskHeap::kUnit / 2 || alignment >= 64 * kKiB;
    pointer = is_hard ? lease_.allocate_joined(bytes, alignment) : nullptr;
    if (pointer == nullptr) refuse(bytes, why_not());
    return pointer;
  }

  void do_deallocate(void* pointer, std::size_t, std::size_t) override {
    if (lease_.own_heap() != nullptr && lease_.contains(pointer)) {
      mimalloc_.free(pointer);
    } else {
      lease_.free_locking(pointer);
    }
  }

  const char* why_not() const {
    if (!lease_.showing()) return kEvacuated;
    if (lease_.own_heap() != nullptr) return "it is full; create a larger one, or free something";
    return "only the thread that created it may allocate; create a heap with no size instead";
  }

  Page page_;
  std::uint64_t size_;
  Lease& lease_;
  Mimalloc mimalloc_;
};

}  // namespace

Result<std::shared_ptr<Heap>> create_fixed_heap(Task& task, std::uint64_t size,
                                                std::optional<Timeout> wait) {
  constexpr std::uint64_t unit = TaskHeap::kUnit;
  if (size == 0 || size > std::numeric_limits<std::uint64_t>::max() - unit) {
    return Status(Code::kInvalidArgument, "a task heap cannot have a size of " + format_size(size));
  }
  if (!Mimalloc::get()) return Mimalloc::get().status();
  const auto source = detail::PageSource::open(task, {});
  if (!source) return source.status();

  const std::uint64_t rounded = (size + unit - 1) / unit * unit;
  auto page = task.allocate(rounded, {.pool = Pool::kOnHeap, .wait = wait});
  if (!page) {
    return Status(page.code(), "cannot create a task heap of " + format_size(rounded) +
                                   " (heaps come in units of " + format_size(unit) +
                                   ", from the on-heap pool): " + page.message());
  }
  const std::span<std::byte> bytes = page->bytes();
  if (bytes.empty()) return Status(Code::kInvalidArgument, "the heap's task has ended");
  const auto lease = Lease::acquire(bytes);
  if (!lease) return lease.status();
  std::shared_ptr<Heap> heap = std::make_shared<FixedHeap>(*std::move(page), rounded, **lease);
  source->watch(heap);
  return heap;
}

}  // namespace spillway::heap
