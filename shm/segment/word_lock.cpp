#include "shm/segment/word_lock.hpp"

#include <fmt/format.h>

#include "shm/segment/layout/words.hpp"
#include "shm/segment/sync/futex.hpp"

namespace spillway::segment {

Status may_wait_on(const Segment& segment, const Deadline& deadline, Tenure holder,
                   const std::string& what) {
  if (segment.stopped()) return store_stopped(segment.file.name());
  if (deadline.interrupted()) return Deadline::interruption();
  if (!deadline.passed()) return {};
  const Slot& slot = segment.slots[std::min(holder.slot, segment.layout.slot_count - 1)];
  return deadline.timed_out(
      fmt::format("{}, held by pid {} ({}); if that process is stopped, continue or kill it", what,
                  slot.pid.load(), load_text(slot.command)));
}

Result<Acquired> lock_word(std::atomic<std::uint64_t>& word, Tenure self, const Segment& segment,
                           const WaitLimit& wait_limit, const char* lock_name) {
  constexpr int kSpins = 512;  // Outlasts the refilling of a stash.
  const Deadline deadline(wait_limit);
  const Naps naps;
  // One who has slept cannot tell whether others still do, and so keeps the flag up.
  for (std::uint64_t slept = 0;; slept = kLockHasSleepers) {
    std::uint64_t seen = 0;
    const auto take_if_free = [&] {
      seen = word.load(std::memory_order_relaxed);
      return (seen & ~slept) == 0 && word.compare_exchange_strong(seen, self.word() | slept);
    };
    if (spin_until(take_if_free, kSpins)) return Acquired::kCleanly;

    // Reading it again orders the holder's incarnation before our look at that.
    if (const std::uint64_t holder = holder_of(word); holder != 0 && naps.first_is_over()) {
      if (!is_alive(segment, Tenure::from_word(holder))) {
        seen = holder | (seen & kLockHasSleepers);
        if (word.compare_exchange_strong(seen, self.word() | kLockHasSleepers))
          return Acquired::kFromTheDead;
        continue;
      }
      if (Status waits = may_wait_on(segment, deadline, Tenure::from_word(holder), lock_name);
          !waits) {
        return waits;
      }
    }
    if (seen != 0 && word.compare_exchange_strong(seen, seen | kLockHasSleepers))
      futex_wait(&word, static_cast<std::uint32_t>(seen | kLockHasSleepers), naps.next());
  }
}

// A kill in here, or of the sleeper, costs the others one nap.
void unlock_for_sleepers(std::atomic<std::uint64_t>& word, Next next) {
  word = next == Next::kASleeper ? kLockHasSleepers : 0;
  std::uint64_t kept = kLockHasSleepers;
  if (futex_wake(&word, 1) == 0 && next == Next::kASleeper && word.compare_exchange_strong(kept, 0))
    futex_wake(&word, 1);  // One who came in between.
}

}  // namespace spillway::segment
