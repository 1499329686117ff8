#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "shm/client/session.hpp"

// Making room. These may unlock to wait for the coordinator, so whatever the caller read before may
// have changed. They return locked, unless they fail.
namespace spillway::detail {

// How many bytes must be evicted as things stand, or nothing if no number would do.
using Shortfall = std::function<std::optional<std::uint64_t>()>;

// False if the shortfall cannot be evicted. Fails if a victim cannot be spilled.
Result<bool> make_room(SessionLock& locked, Pool pool, Id spared_group, const Shortfall& shortfall);

// Frees a row of the directory, if need be by dropping a block.
Status make_room_in_directory(SessionLock& locked, std::string_view group);

// Waits until the coordinator has placed a draft or page, or given up. `cancelled` ends it early.
Status await_placement(SessionLock& locked, Id id, const std::atomic<bool>* cancelled = nullptr);

// Why a pool had no room, with the numbers and the remedy.
std::string explain_full_pool(const store::Locked& locked, Pool pool, Id group);
// `reserved` is what the failed request itself still holds in the ledger.
std::string explain_fragmentation(const store::Locked& locked, Pool pool,
                                  std::uint64_t reserved = 0);

inline const char* pool_name(Pool pool) { return pool == Pool::kOnHeap ? "on-heap" : "off-heap"; }

}  // namespace spillway::detail
