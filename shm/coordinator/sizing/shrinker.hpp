#pragma once

#include "shm/store/eviction/eviction.hpp"

namespace spillway::coordinator {

// Lowers a pool's size in the ledger, and evicts what that takes, as a put would. It never waits.
class Shrinker {
 public:
  explicit Shrinker(Pool pool) : pool_(pool) {}

  enum class State : std::uint8_t {
    kDone,
    kGoing,
    kAwaitsDisk,
    kHeldUp,  // By pins, open writers, tasks or a disk that fails.
  };
  Result<State> step(store::Lock& lock, std::uint64_t size, const segment::WaitLimit& wait_limit);

 private:
  Result<State> evict(store::Lock& lock, std::uint64_t need, const segment::WaitLimit& wait_limit);

  Pool pool_;
  std::uint32_t kind_ = 0;  // Once a write has failed, only blocks that need none go.
  store::Id queued_ = store::kNil;
  store::Id awaited_ = store::kNil;
  int rebuilds_ = 0;  // Since it last evicted.
};

}  // namespace spillway::coordinator
