#pragma once

#include "shm/client/session/session.hpp"
#include "shm/store/stash/turn.hpp"

namespace spillway::detail {

// False if the stash cannot have that now.
[[gnu::noinline]] Result<bool> refill(Session& session, Pool pool, const store::Refill& wanted,
                                      Insistence insistence);
[[gnu::noinline]] void close_own_stash(Session& session, Pool pool);

struct TurnOutcome {
  std::optional<store::Attempt> attempt;  // None if this thread has no stash to use.
  store::Refill wanted;
};

// `call` takes a store::Turn.
template <typename Call>
TurnOutcome in_one_turn(Session& session, Pool pool, const Call& call) {
  if (session.inherited() ||
      session.segment.preamble.stop_requested.load(std::memory_order_relaxed) != 0)
    return {store::Attempt::kNeedsLock, {}};
  std::vector<Eviction> evicted;
  TurnOutcome outcome;
  bool has_doomed = false;
  if (store::Turn turn(session.segment,
                       {session.own_stash(pool).handle.load(std::memory_order_relaxed)},
                       session.options.on_eviction ? &evicted : nullptr);
      turn) {
    outcome.attempt = call(turn);
    outcome.wanted = turn.wanted();
    has_doomed = turn.has_doomed();
  }
  if (has_doomed) close_own_stash(session, pool);
  for (const Eviction& eviction : evicted) session.options.on_eviction(eviction);
  return outcome;
}

// The same, refilling as often as that takes. Says whether the call is done.
template <typename Call>
Result<bool> from_stash(Session& session, Pool pool, Insistence insistence, const Call& call) {
  // Enough to pass a whole list of cold blocks that have all been used since.
  constexpr std::size_t kMostRefills = alloc::ColdList::kCapacity / segment::Stash::kMostVictims;
  for (std::size_t refills = 0; refills < kMostRefills; ++refills) {
    const auto [attempt, wanted] = in_one_turn(session, pool, call);
    if (attempt ? attempt != store::Attempt::kNeedsRefill
                : !session.own_stash(pool).has_earned_one())
      return attempt == store::Attempt::kDone;
    if (Result<bool> refilled = refill(session, pool, wanted, insistence); !refilled || !*refilled)
      return refilled;
  }
  return false;
}

}  // namespace spillway::detail
