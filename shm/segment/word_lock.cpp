#include "shm/segment/word_lock.hpp"

#include <fmt/format.h>

#include <thread>

#include "shm/segment/words.hpp"

namespace spillway::segment {
namespace {

using std::chrono::microseconds;

constexpr microseconds kSpin(4);
constexpr microseconds kBusySpell(40);
constexpr microseconds kCalmSpell(20'000);
constexpr int kMostTurnsCounted = 8;
constexpr microseconds kFirstSleep(50);
constexpr microseconds kLongestSleep(1000);

// How this thread has fared lately.
struct Contention {
  Clock::time_point last_won;
  int turns_given_up = 0;
};
thread_local Contention contention;

// A chance collision is over in a microsecond, so it pays to spin. But busy writers that all spin
// pass every cache line back and forth; one that collides again at once sleeps, and lets the other
// run with a warm cache.
bool spin_for(std::atomic<std::uint64_t>& word, Tenure self) {
  const auto started = Clock::now();
  if (started - contention.last_won < kBusySpell) {
    contention.turns_given_up = std::min(contention.turns_given_up + 1, kMostTurnsCounted);
    return false;
  }
  if (started - contention.last_won > kCalmSpell) contention.turns_given_up = 0;
  for (auto now = started; now - started < kSpin; now = Clock::now()) {
    if (word.load(std::memory_order_relaxed) == 0 && try_lock_word(word, self)) {
      contention.last_won = now;
      return true;
    }
    relax_cpu();
  }
  return false;
}

std::string describe_holder(const Segment& segment, Tenure holder, const char* lock_name) {
  const Slot& slot = segment.slots[std::min(holder.slot, segment.layout.slot_count - 1)];
  return fmt::format("{}, held by pid {} ({}); if that process is stopped, continue or kill it",
                     lock_name, slot.pid.load(), load_text(slot.command));
}

}  // namespace

Result<Acquired> lock_word(std::atomic<std::uint64_t>& word, Tenure self, const Segment& segment,
                           const Patience& patience, const char* lock_name) {
  Deadline deadline(patience);
  // Even a caller with no patience at all outlasts a live holder's ordinary transaction.
  constexpr int kRoundsBeforeSuspicion = 4;
  for (int round = 0;; ++round) {
    if (spin_for(word, self) || try_lock_word(word, self)) return Acquired::kCleanly;
    std::uint64_t holder = word.load();
    if (holder == 0) continue;
    if (round >= kRoundsBeforeSuspicion) {
      if (!is_alive(segment, Tenure::from_word(holder))) {
        if (word.compare_exchange_strong(holder, self.word())) return Acquired::kFromTheDead;
        continue;
      }
      if (segment.stopped()) return store_stopped(segment.file.name());
      if (deadline.interrupted()) return Deadline::interruption();
      if (deadline.passed()) {
        return deadline.timed_out(describe_holder(segment, Tenure::from_word(holder), lock_name));
      }
    }
    segment.control.lock_wanted = true;
    // Longer in a crowd, whose wake-ups would otherwise take the holder's processor.
    const int steps = std::max(1 + round / 2, contention.turns_given_up);
    std::this_thread::sleep_for(std::min(kFirstSleep * steps, kLongestSleep));
  }
}

}  // namespace spillway::segment
