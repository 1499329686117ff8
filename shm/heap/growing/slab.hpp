#pragma once

#include <array>
#include <atomic>
#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <cstdint>

#include "shm/heap/mapping.hpp"

namespace spillway::heap {

// A chunk is a region aligned to its size, and is cut into slabs and runs.
inline constexpr std::uint64_t kChunk = kMiB;
inline constexpr std::uint64_t kSlab = 64 * kKiB;
inline constexpr std::uint64_t kLargestInSlab = 16 * kKiB;
inline constexpr std::uint64_t kLargestInChunk = 256 * kKiB;

// Steps of 16 bytes up to 128, then four to each doubling. A multiple of a power of two therefore
// falls in a class that is one too, which is all that alignment takes.
inline constexpr std::size_t kSmallestBlock = 16;
inline constexpr unsigned kSizeClasses = 36;
constexpr std::size_t block_size_of(unsigned size_class) {
  return size_class < 8 ? (size_class + 1) * kSmallestBlock
                        : std::size_t{5 + size_class % 4} << (size_class / 4 + 3);
}
static_assert(block_size_of(kSizeClasses - 1) == kLargestInSlab);

inline constexpr auto kClassOfSize = [] {
  std::array<std::uint8_t, kLargestInSlab / kSmallestBlock> classes{};
  std::uint8_t size_class = 0;
  for (std::size_t step = 0; step < classes.size(); ++step) {
    if ((step + 1) * kSmallestBlock > block_size_of(size_class)) ++size_class;
    classes[step] = size_class;
  }
  return classes;
}();
// One less than the size rounded up to the alignment, which cannot overflow.
inline std::size_t last_byte(std::size_t bytes, std::size_t alignment) {
  return (bytes - std::size_t{bytes != 0}) | (alignment - 1);
}
// From the offset of a block's last byte.
inline unsigned size_class_for(std::size_t last) { return kClassOfSize[last / kSmallestBlock]; }

// Has one writer at a time. Other threads read it only for a hint, so it orders nothing.
template <typename T>
class Relaxed {
 public:
  operator T() const { return value_.load(std::memory_order_relaxed); }
  void set(T value) { value_.store(value, std::memory_order_relaxed); }

 private:
  std::atomic<T> value_{};
};

struct FreeBlock {
  FreeBlock* next;
};

class ThreadCache;

// The metadata of a slab, which holds blocks of one size. It lies in private memory before its
// chunk.
struct alignas(64) Slab
    : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
  enum class State : std::uint8_t { kCurrent, kPartial, kFull, kEmpty };

  static constexpr std::uint64_t kMetadataOfChunk = kChunk / kSlab * 64;
  static Slab* of(void* block) {
    const std::uint64_t offset = address_of(block) % kChunk;
    return reinterpret_cast<Slab*>(static_cast<std::byte*>(block) - offset - kMetadataOfChunk) +
           offset / kSlab;
  }

  void format(unsigned new_class) {
    size_class = static_cast<std::uint8_t>(new_class);
    block_size = static_cast<std::uint16_t>(block_size_of(new_class));
    capacity = static_cast<std::uint16_t>(kSlab / block_size);
    freed = nullptr;
    fresh = start;
  }

  std::byte* start = nullptr;
  std::byte* fresh = nullptr;  // No block from here on has been handed out.
  FreeBlock* freed = nullptr;
  // Changes under the heap's mutex, while the cache is closed. Null where there is no slab.
  Relaxed<ThreadCache*> owner;
  Relaxed<std::uint16_t> used;     // With the pending ones.
  Relaxed<std::uint16_t> pending;  // Blocks in the owner's inbox. Written under the heap's mutex.
  std::uint16_t capacity = 0;
  std::uint16_t block_size = 0;
  Relaxed<State> state;
  std::uint8_t size_class = 0;
};
static_assert(sizeof(Slab) * (kChunk / kSlab) == Slab::kMetadataOfChunk);

using Slabs = boost::intrusive::list<Slab>;

}  // namespace spillway::heap
