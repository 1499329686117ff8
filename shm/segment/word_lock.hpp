#pragma once

#include <atomic>
#include <cstdint>

#include "shm/segment/slot_lock.hpp"
#include "shm/segment/sync/deadline.hpp"

// A lock that is one word naming its holder's tenure. A pthread robust mutex names a thread id,
// which two pid namespaces can share. Waiters sleep on the word's lower half, as on a futex.
namespace spillway::segment {

// Someone may be asleep. With no holder beside it, the lock is kept for one who has slept.
inline constexpr std::uint64_t kLockHasSleepers = std::uint64_t{1} << 31U;

// The holder's Tenure::word(), or 0.
inline std::uint64_t holder_of(const std::atomic<std::uint64_t>& word) {
  return word.load() & ~kLockHasSleepers;
}

// It releases too: a waiter who saw this tenure and an older incarnation would take us for dead.
inline bool try_lock_word(std::atomic<std::uint64_t>& word, Tenure self) {
  std::uint64_t expected = 0;
  return word.compare_exchange_strong(expected, self.word(), std::memory_order_acq_rel);
}

enum class Acquired : std::uint8_t { kCleanly, kFromTheDead };

// After a try has failed: waits for the lock, and takes it over if its holder is dead. A timeout
// names the holder.
Result<Acquired> lock_word(std::atomic<std::uint64_t>& word, Tenure self, const Segment& segment,
                           const WaitLimit& wait_limit, const char* lock_name);

// A sleeper takes far longer to wake than the holder to come back, so a holder that does so at
// once says that the sleeper goes first.
enum class Next : std::uint8_t { kAnyone, kASleeper };
void unlock_for_sleepers(std::atomic<std::uint64_t>& word, Next next);

// Also a full barrier.
inline void unlock_word(std::atomic<std::uint64_t>& word, Tenure self, Next next = Next::kAnyone) {
  std::uint64_t alone = self.word();
  if (!word.compare_exchange_strong(alone, 0)) unlock_for_sleepers(word, next);
}

// How long a waiter sleeps before it looks again, as a holder that dies wakes nobody.
class Naps {
 public:
  // Even a caller with a timeout of zero outlasts this, and so a live holder's ordinary work.
  static constexpr std::chrono::microseconds kFirst{500};

  Clock::duration next() const {
    return std::clamp<Clock::duration>(Clock::now() - started_, kFirst, kLongest);
  }
  bool first_is_over() const { return Clock::now() - started_ >= kFirst; }

 private:
  static constexpr Clock::duration kLongest = std::chrono::milliseconds(16);
  Clock::time_point started_ = Clock::now();
};

// Fails if a wait for `holder`, who has `what`, is to end.
Status may_wait_on(const Segment& segment, const Deadline& deadline, Tenure holder,
                   const std::string& what);

inline void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// A chance collision is over in less time than a sleep would take. So many spins are about a
// microsecond, which outlasts one transaction.
template <typename Done>
bool spin_until(Done done, int spins = 64) {
  for (int spin = 0; spin < spins; ++spin) {
    if (done()) return true;
    relax_cpu();
  }
  return false;
}

}  // namespace spillway::segment
