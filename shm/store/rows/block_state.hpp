#pragma once

#include <cstdint>

namespace spillway::store {

// All that a reader without the lock may believe of a block: flags and the length of its name,
// under a generation. Every change raises that, so an unchanged word means an unchanged block.
struct BlockState {
  static constexpr std::uint64_t kVisible = 1;   // Sealed, and has its name.
  static constexpr std::uint64_t kResident = 2;  // A view may use its extent.
  static constexpr std::uint64_t kComing = 4;   // The coordinator is placing, reading or moving it.
  static constexpr std::uint64_t kWatched = 8;  // Whoever unpins it must settle it.
  static constexpr std::uint64_t kWithdrawn = 16;  // The lock's holder is checking its pins.
  static constexpr std::uint64_t kTyped = 32;      // Spares most gets a second cache line.
  static constexpr std::uint64_t kExpires = 64;    // And this, a look at the clock.
  static constexpr std::uint64_t kStaged = 128;    // Its extent may be copied, but not viewed.
  // Sealed and unowned: what a stash can put.
  static constexpr std::uint64_t kPlain = 0x10000;
  // Plain, and in no job of the lock's holder: what a stash can change, under the bucket's latch.
  static constexpr std::uint64_t kAtRest = 0x20000;
  // Sealed in a group. Other gets need not look for one to count their hit in.
  static constexpr std::uint64_t kGrouped = 0x40000;

  std::uint64_t word = 0;

  bool has(std::uint64_t flag) const { return (word & flag) != 0; }
  std::uint64_t flags() const { return word & kFlags; }
  std::size_t name_length() const { return word >> 8U & 0xffU; }
  BlockState with_name_length(std::size_t length) const {
    return {(word & ~std::uint64_t{0xff00}) | length << 8U};
  }
  BlockState successor(std::uint64_t new_flags) const {
    return {(word & ~kFlags) + kGeneration + new_flags};
  }
  bool operator==(const BlockState&) const = default;

 private:
  static constexpr std::uint64_t kFlags = 0x700ff;
  static constexpr std::uint64_t kGeneration = 0x80000;
};

}  // namespace spillway::store
