#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "shm/client/session/session.hpp"

// Making room. These may unlock to wait for the coordinator, so whatever the caller read before may
// have changed. They return locked, unless a wait fails.
namespace spillway::detail {

// How many bytes must be evicted as things stand, or nothing if no number would do.
using Shortfall = std::function<std::optional<std::uint64_t>()>;

struct RoomRequest {
  Pool pool;
  Id exempt_group;
  std::uint64_t extent;  // The one that the room is for, or 0 for bytes that need no address.
  Id growing = kNil;     // The draft that would be in it.
};
// Unless room is made, nothing is evicted, or only what others' changes then put to no use.
enum class Room : std::uint8_t {
  kMade,
  kFull,
  kObstructed,  // Views, open writers and pages leave no range for the extent.
};
// Fails if a victim cannot be spilled, and no others can go without a write.
Result<Room> make_room(SessionLock& locked, const RoomRequest& request, const Shortfall& shortfall);

// For a table with no row to spare: grows it or, failing that, drops a block outside `group`. Look
// again afterwards.
[[gnu::noinline]] Status make_room_in_table(SessionLock& locked, segment::Table table,
                                            std::string_view group);

// For a row that awaits placement, as long as its pool may grow: waits for the coordinator to back
// more of that or, if that one is dead or stands still, does so itself.
Status await_growth(SessionLock& locked, Id id);
// Waits until the coordinator has placed a draft or page, or given up. `cancelled` ends it early.
Status await_placement(SessionLock& locked, Id id, const std::atomic<bool>* cancelled = nullptr);

}  // namespace spillway::detail
