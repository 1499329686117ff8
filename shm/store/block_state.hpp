#pragma once

#include <cstdint>

namespace spillway::store {

// All that a reader without the lock may believe of a block: flags under a generation. Every
// change raises the generation, so an unchanged word means an unchanged block.
struct BlockState {
  static constexpr std::uint64_t kVisible = 1;   // Sealed, and has its name.
  static constexpr std::uint64_t kResident = 2;  // A view may use its start and size.
  static constexpr std::uint64_t kComing = 4;   // The coordinator is placing, reading or moving it.
  static constexpr std::uint64_t kWatched = 8;  // Whoever unpins it must settle it.
  static constexpr std::uint64_t kWithdrawn = 16;  // The lock's holder is checking its pins.
  static constexpr std::uint64_t kTyped = 32;      // Spares most gets a second cache line.
  static constexpr std::uint64_t kGeneration = 256;

  std::uint64_t word = 0;

  bool has(std::uint64_t flag) const { return (word & flag) != 0; }
  BlockState successor(std::uint64_t flags) const {
    return {(word & ~(kGeneration - 1)) + kGeneration + flags};
  }
  bool operator==(const BlockState&) const = default;
};

}  // namespace spillway::store
