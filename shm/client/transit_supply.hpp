#pragma once

#include <cstddef>
#include <optional>

#include "shm/client/session.hpp"

namespace spillway::detail {

// Gets one transfer its transit cells, and adds to the store's: a few as soon as transfers compete,
// and more only to get past holders that make no progress.
class TransitSupply {
 public:
  TransitSupply(Session& session, store::Job job) : session_(session), job_(job) {}

  // For a transfer that has none. Only such a one waits, so two cannot block each other.
  Result<std::size_t> first();
  // For one that has `held`. It never gets the last.
  Result<std::optional<std::size_t>> another(std::size_t held);

 private:
  Result<std::size_t> await_cell();
  bool may_grow_at_once() const;
  // Unless the store has so many cells by now. Fails only if the lock does: a refusal is kept for
  // the message.
  Status grow(std::size_t wanted);
  std::string describe_holders() const;

  Session& session_;
  store::Job job_;
  Status refusal_;
};

}  // namespace spillway::detail
