#pragma once

#include <cstdint>
#include <optional>

#include "shm/segment/segment.hpp"

namespace spillway::segment {

// One tenure of a slot. As a word it is never 0, so it can name a lock's holder.
struct Tenure {
  Id slot;
  std::uint32_t incarnation;

  std::uint64_t word() const { return (std::uint64_t{incarnation} << 32U) | (slot + 1); }
  static Tenure from_word(std::uint64_t word) {
    return {static_cast<Id>(word) - 1, static_cast<std::uint32_t>(word >> 32U)};
  }
};

// What the kernel says; a pid would mean nothing across namespaces.
bool is_alive(const Segment& segment, Tenure tenure);

// Sole right to a slot: to work from it, or to clear up after its dead worker.
class SlotLock {
 public:
  // Nothing if a live process has the slot.
  static Result<std::optional<SlotLock>> try_take(const Segment& segment, Id slot);
  // `lock` is on the slot's byte.
  SlotLock(const Segment& segment, Id slot, ByteLock lock);

  Tenure tenure() const { return tenure_; }
  ByteLock& byte_lock() { return lock_; }
  // Records this process's pid and command line, for reports and messages.
  void introduce(const Segment& segment) const;

 private:
  ByteLock lock_;
  Tenure tenure_;
};

}  // namespace spillway::segment
