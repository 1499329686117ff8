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
  FixedHeap(Page page, std::uint64_t size, ArenaHeap& arena_heap)
      : page_(std::move(page)), size_(size), arena_heap_(arena_heap), mimalloc_(*Mimalloc::get()) {}
  FixedHeap(const FixedHeap&) = delete;
  FixedHeap& operator=(const FixedHeap&) = delete;
  ~FixedHeap() override { arena_heap_.release(); }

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
  void evacuate() noexcept override { arena_heap_.hide(); }

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    MimallocHeap* heap = arena_heap_.own_heap();
    if (heap == nullptr) refuse(bytes, why_not());
    // Any block of at least that size has the fundamental alignment. The aligned call would pad the
    // request, which costs a power of two a whole size class.
    void* pointer = alignment <= alignof(std::max_align_t)
                        ? mimalloc_.heap_malloc(heap, std::max(bytes, alignment))
                        : mimalloc_.heap_malloc_aligned(heap, bytes, alignment);
    if (arena_heap_.contains(pointer)) [[likely]]
      return pointer;

    // Some releases refuse these, or go to the system for them.
    mimalloc_.free(pointer);
    const bool is_hard = bytes > TaskHeap::kUnit / 2 || alignment >= 64 * kKiB;
    pointer = is_hard ? arena_heap_.allocate_joined(bytes, alignment) : nullptr;
    if (pointer == nullptr) refuse(bytes, why_not());
    return pointer;
  }

  void do_deallocate(void* pointer, std::size_t, std::size_t) override {
    if (arena_heap_.own_heap() != nullptr && arena_heap_.contains(pointer)) {
      mimalloc_.free(pointer);
    } else {
      arena_heap_.free_locking(pointer);
    }
  }

  const char* why_not() const {
    if (!arena_heap_.showing()) return kEvacuated;
    if (arena_heap_.own_heap() != nullptr)
      return "it is full; create a larger one, or free something";
    return "only the thread that created it may allocate; create a heap with no size instead";
  }

  Page page_;
  std::uint64_t size_;
  ArenaHeap& arena_heap_;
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
  const auto arena_heap = ArenaHeap::acquire(bytes);
  if (!arena_heap) return arena_heap.status();
  std::shared_ptr<Heap> heap = std::make_shared<FixedHeap>(*std::move(page), rounded, **arena_heap);
  source->watch(heap);
  return heap;
}

}  // namespace spillway::heap
