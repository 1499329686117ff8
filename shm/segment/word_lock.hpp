#pragma once

#include <atomic>
#include <cstdint>

#include "shm/segment/deadline.hpp"
#include "shm/segment/slot_lease.hpp"

// A lock that is one word naming its holder's tenure. A pthread robust mutex names a thread id,
// which two pid namespaces can share.
namespace spillway::segment {

// It releases too: a waiter who saw this tenure and an older incarnation would take us for dead.
inline bool try_lock_word(std::atomic<std::uint64_t>& word, Tenure self) {
  std::uint64_t expected = 0;
  return word.compare_exchange_strong(expected, self.word(), std::memory_order_acq_rel);
}

enum class Acquired : std::uint8_t { kCleanly, kFromTheDead };

// Waits for the lock, and takes it over if its holder is dead. A timeout names the holder.
Result<Acquired> lock_word(std::atomic<std::uint64_t>& word, Tenure self, const Segment& segment,
                           const Patience& patience, const char* lock_name);

inline void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace spillway::segment
