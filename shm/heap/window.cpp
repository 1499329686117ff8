#include "shm/heap/window.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <string>
#include <system_error>
#include <thread>

#include "spillway/heap.hpp"

namespace spillway::heap {
namespace {

constexpr std::uint64_t kUnit = TaskHeap::kUnit;  // mimalloc's segment.
constexpr std::uint64_t kBooks = 64 * kKiB;       // A segment's first slice.
constexpr std::uint64_t kHugePage = 2 * kMiB;

void* map_private(void* at, std::uint64_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at != nullptr ? MAP_FIXED : 0);
  return ::mmap(at, size, PROT_READ | PROT_WRITE, flags, -1, 0);
}

// With an old size of 0, mremap makes a second mapping of shared pages, and needs no descriptor.
bool map_again(std::byte* from, std::uint64_t size, std::byte* to) {
  return size == 0 || ::mremap(from, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED;
}

Status cannot_map(std::uint64_t size) {
  const std::string cause = std::generic_category().message(errno);
  return {Code::kIo, "cannot map " + format_size(size) + " for a task heap: " + cause +
                         "; check ulimit -v and vm.max_map_count"};
}

}  // namespace

Result<Window> Window::create(std::uint64_t capacity) {
  void* mapping = map_private(nullptr, capacity + kUnit);
  if (mapping == MAP_FAILED) return cannot_map(capacity);
  // Or else a touch of a unit's books could cost 2 MiB of private memory.
  ::madvise(mapping, capacity + kUnit, MADV_NOHUGEPAGE);
  auto* start = static_cast<std::byte*>(mapping);
  start += -reinterpret_cast<std::uintptr_t>(start) % kUnit;

  mi_arena_id_t arena = 0;
  if (!mimalloc()->manage_os_memory_ex(start, capacity, /*is_committed=*/true, /*is_large=*/false,
                                       /*is_zero=*/false, /*numa_node=*/-1, /*exclusive=*/true,
                                       &arena)) {
    ::munmap(mapping, capacity + kUnit);
    return Status(Code::kNoSpace,
                  "cannot create another task heap: each of mimalloc's 64 arenas is in use or "
                  "smaller than " +
                      format_size(capacity) + "; keep fewer heaps at a time in one process");
  }
  return Window(start, capacity, arena);
}

Status Window::show(std::span<std::byte> page) {
  shown_ = page.size();
  std::byte* const first = start_ + capacity_ - shown_;
  // The kernel uses a huge page only where both mappings agree modulo its size. So the page is
  // rotated by its misalignment, and its last bytes fill the gap at the front.
  const std::uint64_t shift = reinterpret_cast<std::uintptr_t>(page.data()) % kHugePage;
  bool mapped = shift <= kBooks ||
                map_again(page.data() + shown_ - shift + kBooks, shift - kBooks, first + kBooks);
  for (std::uint64_t unit = 0; mapped && unit < shown_; unit += kUnit) {
    const std::uint64_t from = std::max(unit + kBooks, shift);
    mapped = map_again(page.data() + from - shift, unit + kUnit - from, first + from);
  }
  if (mapped) return {};
  Status failure = cannot_map(shown_);
  hide();
  return failure;
}

void Window::hide() noexcept {
  for (std::uint64_t unit = capacity_ - shown_; unit < capacity_; unit += kUnit) {
    // Carrying on would leave another worker's memory open to our writes.
    if (map_private(start_ + unit + kBooks, kUnit - kBooks) == MAP_FAILED) std::abort();
  }
  shown_ = 0;
}

mi_heap_t* Window::new_heap(std::uint64_t size) const {
  mi_heap_t* heap = mimalloc()->heap_new_in_arena(arena_);
  if (heap == nullptr || plug_front(heap, capacity_ - size)) return heap;
  mimalloc()->heap_destroy(heap);
  return nullptr;
}

// Takes the first `size` bytes out of use with one allocation, which mimalloc places first-fit.
bool Window::plug_front(mi_heap_t* heap, std::uint64_t size) const {
  for (int attempt = 0; attempt < 1000; ++attempt) {
    // Returns the units of the window's last heap from mimalloc's cache to the arena.
    mimalloc()->heap_collect(heap, /*force=*/true);
    if (size == 0) return true;
    // Somewhat less, to leave room for mimalloc's books and rounding.
    void* plug = mimalloc()->heap_malloc(heap, size - kUnit / 4);
    if (plug != nullptr && static_cast<std::byte*>(plug) < start_ + kUnit) return true;
    // Another thread was emptying that cache too, and had one of our units in its hands.
    mimalloc()->free(plug);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

}  // namespace spillway::heap
