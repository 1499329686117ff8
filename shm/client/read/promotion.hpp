#pragma once

#include <span>

#include "shm/client/session/session.hpp"
#include "shm/store/disk/restores.hpp"

// Bringing pinned blocks from disk back into their pools.
namespace spillway::detail {

// Ends with the block resident, or on disk if the pool has no room for it. Unless it `insists`, it
// also leaves it there rather than wait for a process that is dead or stopped.
Status promote(Session& session, Id id, bool insists, store::ReadBatch* batch = nullptr);

// Only makes room, and returns for how many. The coordinator reads them, or whoever is first to.
Result<std::size_t> start_promotions(Session& session, std::span<const Id> ids);

}  // namespace spillway::detail
