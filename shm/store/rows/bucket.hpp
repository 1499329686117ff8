#pragma once

#include <cstdint>
#include <optional>

#include "shm/segment/layout/stash.hpp"

namespace spillway::store {

// A word of the hash table: a version, a latch, and the first row of the chain.
struct Bucket {
  static constexpr std::uint8_t kUnlatched = 0;
  static constexpr std::uint8_t latch_of_stash(std::size_t index) {
    return static_cast<std::uint8_t>(index + 1);
  }
  // By a count of the holds of the store's lock. When that wraps, a latch only looks taken.
  static constexpr std::uint8_t latch_of_lock_hold(std::uint8_t count) { return count | 0x80U; }

  std::uint64_t word;

  alloc::Id first() const { return static_cast<alloc::Id>(word); }
  std::uint8_t latch() const { return static_cast<std::uint8_t>(word >> 32U); }
  std::uint32_t version() const { return static_cast<std::uint32_t>(word >> 40U); }
  // The one that has the latch, if any.
  std::optional<std::size_t> stash() const {
    const std::size_t index = std::size_t{latch()} - 1;
    return index < segment::kMaxStashes ? std::optional(index) : std::nullopt;
  }

  Bucket with_first(alloc::Id id) const { return {word >> 32U << 32U | id}; }
  Bucket next_version() const { return {word + (std::uint64_t{1} << 40U)}; }
  Bucket latched_by(std::uint8_t holder) const {
    return {(next_version().word & ~(std::uint64_t{0xff} << 32U)) | std::uint64_t{holder} << 32U};
  }
};

}  // namespace spillway::store
