#pragma once

#include <cstdint>
#include <string>

#include "shm/client/session/session.hpp"

// Why a pool had no room, with the numbers, the worker that holds the most, and the remedy. To find
// that worker takes a look at every pin, so those that are given the lock release it.
namespace spillway::detail {

// `wanted` is what a block of the exempt `group` needs.
std::string explain_full_pool(SessionLock& locked, Pool pool, Id group, std::uint64_t wanted);
// `reserved` is what the failed request itself still holds in the ledger.
std::string explain_fragmentation(SessionLock& locked, Pool pool, std::uint64_t reserved = 0);
// What stands between a task and more memory. It leaves the remedy to the caller.
std::string explain_to_task(const segment::Segment& segment, Id task, Pool pool);

inline const char* pool_name(Pool pool) { return pool == Pool::kOnHeap ? "on-heap" : "off-heap"; }

}  // namespace spillway::detail
