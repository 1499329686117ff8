#include "shm/coordinator/idle_stashes.hpp"

#include "shm/store/stash/closing.hpp"
#include "shm/store/stash/totals.hpp"

namespace spillway::coordinator {

Status IdleStashes::close(store::Lock& lock, const segment::WaitLimit& wait_limit) {
  // Far longer than a busy worker waits for a core.
  constexpr std::chrono::milliseconds kIdle(100);
  if (!due() || segment::Clock::now() < next_look_) return {};
  next_look_ = segment::Clock::now() + kIdle;
  std::uint64_t idle = 0;
  store::for_each_stash(lock.control.open_stashes, [&](std::size_t index) {
    segment::Stash& stash = lock.control.stashes[index];
    store::fold_tallies(lock, stash);  // For the log.
    const std::uint64_t uses = stash.journal.commits + (stash.turn & ~segment::Stash::kInUse);
    if (std::exchange(uses_seen_[index], uses) == uses) idle |= std::uint64_t{1} << index;
  });
  return store::close_stashes(lock, idle, wait_limit);
}

}  // namespace spillway::coordinator
