// Machines with pages of 16 or 64 KiB, on any machine: this program's own getpagesize() and
// mremap() stand in for the C library's, and refuse what such a kernel would.

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>

#include "tests/heap/blocks.hpp"

namespace {
std::size_t pretended_page = 0;
}

extern "C" [[gnu::visibility("default")]] int getpagesize() noexcept {
  return static_cast<int>(pretended_page != 0 ? pretended_page : ::sysconf(_SC_PAGESIZE));
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] void* mremap(void* from, std::size_t old_size,
                                                       std::size_t size, int flags, ...) noexcept {
  std::va_list rest;
  va_start(rest, flags);
  void* to = (flags & MREMAP_FIXED) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  const auto all = reinterpret_cast<std::uintptr_t>(from) | reinterpret_cast<std::uintptr_t>(to);
  if (pretended_page != 0 && (all | size) % pretended_page != 0) {
    errno = EINVAL;
    return MAP_FAILED;
  }
  return reinterpret_cast<void*>(::syscall(SYS_mremap, from, old_size, size, flags, to));
}

namespace spillway::testing {
namespace {

// A heap's page falls between two blocks, at an address that is aligned to 4 KiB and no more.
class LargePages : public ::testing::TestWithParam<std::size_t> {
 protected:
  LargePages() {
    EXPECT_OK(in.client.put("before", pattern(68 * kKiB, 1)));
    pretended_page = std::max<std::size_t>(GetParam(), ::getpagesize());
  }
  ~LargePages() override { pretended_page = 0; }

  void use_between_blocks(const TaskHeap& heap, HeapBlocks& blocks) const {
    ASSERT_OK(in.client.put("after", pattern(68 * kKiB, 2)));
    try {
      for (;;) blocks.add(16 * kKiB);
    } catch (const std::bad_alloc&) {
      EXPECT_GE(heap.size(), 32 * kMiB);
      EXPECT_GE(blocks.count(), 1500U);
    }
    blocks.free_all();
    EXPECT_TRUE(is_pattern(in.client.get("before")->bytes(), 1));
    EXPECT_TRUE(is_pattern(in.client.get("after")->bytes(), 2));
  }

  HeapInStore in{40 * kMiB};
};
INSTANTIATE_TEST_SUITE_P(Of, LargePages, ::testing::Values(16 * kKiB, 64 * kKiB));

TEST_P(LargePages, FixedHeapWorks) {
  const auto heap = TaskHeap::create(in.task, TaskHeap::kUnit).value();
  HeapBlocks blocks(heap);
  use_between_blocks(heap, blocks);
}

TEST_P(LargePages, GrowingHeapWorks) {
  HeapBlocks blocks(in.heap);
  blocks.add(3 * kMiB + 1);
  use_between_blocks(in.heap, blocks);
}

}  // namespace
}  // namespace spillway::testing
