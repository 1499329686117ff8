#include "shm/client/write/pool_writer.hpp"

#include <fmt/core.h>

#include "shm/client/admission.hpp"
#include "shm/store/events.hpp"
#include "shm/store/groups.hpp"
#include "shm/store/memory.hpp"

namespace spillway::detail {

Result<bool> PoolWriter::reserve(SessionLock& lock, std::uint64_t capacity) {
  if (capacity > alloc::kMaxSize) {
    return Status(Code::kInvalidArgument,
                  fmt::format("a block may have at most {}, and this one has {} bytes",
                              format_size(alloc::kMaxSize), capacity));
  }
  const LevelTraits& level = traits(claim_.level());
  if (!level.memory) return false;
  const Id id = claim_.id();
  const segment::BlockEntry& entry = lock.entry(id);
  const std::uint64_t charge = alloc::charge_for(capacity);
  const std::uint64_t extra = charge - entry.charged;
  const alloc::Ledger& ledger = lock.segment.pool(level.pool).ledger;
  const Id spared = store::spared_by(entry.group);

  if (extra > ledger.free()) {
    Result<bool> room =
        make_room(lock, level.pool, spared, [&] { return ledger.storage_shortfall(extra); });
    if (!room) return room;
    if (!*room && level.disk) return false;
    if (!*room) return refuse(lock, capacity, explain_full_pool(lock, level.pool, spared));
  }
  if (Status taken = store::take_memory(lock, id, charge); !taken) return taken;
  if (entry.place != segment::Place::kResident) {
    if (Status placed = await_extent(lock); !placed) return placed;
  }
  if (entry.place == segment::Place::kResident)
    data_ = lock.segment.writable(lock.segment.keys[id].start);
  if (entry.charged == charge) {
    capacity_ = charge;
    return true;
  }
  if (level.disk) return false;
  return refuse(lock, capacity, explain_fragmentation(lock, level.pool));
}

// A wait that fails takes the request back. Only if that cannot be done is the claim lost, as its
// bytes may be moving.
Status PoolWriter::await_extent(SessionLock& lock) {
  const Id id = claim_.id();
  Status placed = await_placement(lock, id);
  if (placed) return placed;
  if (lock.try_acquire() && lock.control.move.block != id) {
    if (lock.entry(id).place == segment::Place::kAwaitingExtent) store::cancel_placement(lock, id);
    if (data_ == nullptr) {
      store::give_up_memory(lock, id);
    } else {
      data_ = lock.segment.writable(lock.segment.keys[id].start);
      capacity_ = lock.entry(id).charged;
    }
    return placed;
  }
  if (lock.held()) lock.release();
  claim_.abort();
  return placed;
}

Status PoolWriter::refuse(store::Locked& locked, std::uint64_t size,
                          const std::string& reason) const {
  const std::string message =
      fmt::format("no room for {} of block {} at level {}: {}", format_size(size),
                  store::quoted(store::name_of(locked.segment, claim_.id())),
                  traits(claim_.level()).name, reason);
  locked.control.statistics.refusals.add();
  segment::store_text(locked.control.statistics.last_refusal, message);
  store::record_event(locked, store::Event::kRefused, claim_.id(), size);
  return {Code::kNoMemory, message};
}

}  // namespace spillway::detail
