#pragma once

#include "shm/client/session.hpp"
#include "shm/store/stash/turn.hpp"

namespace spillway::detail {

// False if the stash cannot have that now.
[[gnu::noinline]] Result<bool> restock(Session& session, Pool pool, const store::Stock& wanted,
                                       Insistence insistence);
[[gnu::noinline]] void close_own_stash(Session& session, Pool pool);

// Makes a call from this thread's stash, and says whether it could. `call` takes a store::Turn.
template <typename Call>
Result<bool> from_stash(Session& session, Pool pool, Insistence insistence, Call call) {
  // Enough to pass a whole list of cold blocks that have all been used since.
  constexpr std::size_t kMostRestocks = alloc::ColdList::kCapacity / segment::Stash::kMostVictims;
  StashHandle& handle = session.own_stash(pool);
  for (std::size_t restocks = 0; restocks < kMostRestocks; ++restocks) {
    if (session.inherited() ||
        session.segment.preamble.stop_requested.load(std::memory_order_relaxed) != 0)
      break;
    std::vector<Eviction> evicted;
    store::Stock wanted;
    auto attempt = store::Attempt::kLacksStock;
    bool has_doomed = false;
    if (store::Turn turn(session.segment, {handle.ticket.load(std::memory_order_relaxed)},
                         session.options.on_eviction ? &evicted : nullptr);
        turn) {
      attempt = call(turn);
      wanted = turn.wanted();
      has_doomed = turn.has_doomed();
    } else if (!handle.has_earned_one()) {
      break;
    }
    if (has_doomed) close_own_stash(session, pool);
    for (const Eviction& eviction : evicted) session.options.on_eviction(eviction);
    if (attempt != store::Attempt::kLacksStock) return attempt == store::Attempt::kDone;
    if (Result<bool> stocked = restock(session, pool, wanted, insistence); !stocked || !*stocked)
      return stocked;
  }
  return false;
}

}  // namespace spillway::detail
