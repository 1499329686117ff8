#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <memory>

#include "alloc/sizing.hpp"
#include "tools/bench/common_work.hpp"

namespace spillway::bench {

// Stands in for a store whose only cost is the copy.
class PlainMemory {
 public:
  explicit PlainMemory(const Work& work)
      : block_size_(work.block_size),
        bytes_(static_cast<std::byte*>(std::aligned_alloc(kHugePage, whole_pages(work))),
               &std::free) {
    if (!bytes_) throw std::bad_alloc();
    madvise(bytes_.get(), whole_pages(work), MADV_HUGEPAGE);
    std::memset(bytes_.get(), 1, whole_pages(work));
  }

  void put(BlockId id, std::span<const std::byte> bytes) {
    std::memcpy(bytes_.get() + id * block_size_, bytes.data(), bytes.size());
  }
  template <typename Visitor>
  void read(BlockId id, const Visitor& visit) {
    visit({bytes_.get() + id * block_size_, block_size_});
  }
  void remove(BlockId /*id*/) {}

 private:
  static constexpr std::size_t kHugePage = 2 * kMiB;

  static std::size_t whole_pages(const Work& work) {
    return alloc::round_up(work.blocks * work.block_size, kHugePage);
  }

  std::size_t block_size_;
  std::unique_ptr<std::byte, void (*)(void*)> bytes_;
};

}  // namespace spillway::bench
