#include "shm/client/write/pool_writer.hpp"

#include <fmt/format.h>

#include <cstring>

#include "shm/client/session/admission.hpp"
#include "shm/client/session/explanations.hpp"
#include "shm/client/write/disk_writer.hpp"
#include "shm/store/blocks/groups.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/placement/memory.hpp"
#include "shm/store/statistics/ghosts.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::detail {

Result<bool> PoolWriter::reserve(SessionLock& lock, std::uint64_t capacity) {
  find_extent(lock);  // The claim may have come with one.
  return data_ != nullptr && capacity <= capacity_ ? true : enlarge(lock, capacity);
}

Result<bool> PoolWriter::enlarge(SessionLock& lock, std::uint64_t capacity) {
  if (capacity > alloc::kMaxSize) {
    return Status(Code::kInvalidArgument,
                  fmt::format("a block may have at most {}, and this one has {} bytes",
                              format_size(alloc::kMaxSize), capacity));
  }
  const LevelTraits& level = traits(claim_.level());
  if (!level.memory) return false;
  const Id id = claim_.id();
  const std::uint64_t charge = alloc::charge_for(capacity);
  const std::uint64_t extra = charge - capacity_;
  const alloc::Ledger& ledger = lock.segment.pool(level.pool).ledger;
  const Id exempt = store::exempted_by(store::group_of(lock.segment, id));

  Room room = Room::kMade;
  if (extra > ledger.free()) {
    const Result<Room> made = make_room(lock, {level.pool, exempt, charge, id},
                                        [&] { return ledger.storage_shortfall(extra); });
    if (!made) return made.status();
    room = *made;
  }
  if (room == Room::kMade) {
    store::take_memory(lock, id, charge);
    if (store::awaits_placement(lock.entry(id).condition)) {
      if (Status placed = await_extent(lock); !placed) return placed;
    }
    find_extent(lock);
    if (capacity_ == charge) return true;
  }
  if (level.disk) return false;
  store::leave_ghost_of_draft(lock.segment, id, charge);
  return refuse(capacity, room == Room::kFull ? explain_full_pool(lock, level.pool, exempt, extra)
                                              : explain_fragmentation(lock, level.pool));
}

void PoolWriter::find_extent(const store::Locked& locked) {
  const alloc::Extent& extent = locked.segment.keys[claim_.id()].extent;
  const bool placed = locked.entry(claim_.id()).place() == segment::Place::kResident;
  data_ = placed ? locked.segment.writable(extent.start) : nullptr;
  capacity_ = placed ? extent.size() : 0;
}

// A wait that fails takes the request back. Only if that cannot be done is the claim lost, as its
// bytes may be moving.
Status PoolWriter::await_extent(SessionLock& lock) {
  const Id id = claim_.id();
  Status placed = await_placement(lock, id);
  if (placed) return placed;
  if (!claim_.session.inherited() && lock.try_acquire() && lock.control.move.block != id) {
    if (store::awaits_placement(lock.entry(id).condition)) store::refuse_placement(lock, id);
    if (capacity_ == 0) store::give_up_memory(lock, id);
    find_extent(lock);
    return placed;
  }
  if (lock.held()) lock.release();
  claim_.abort();
  return placed;
}

Status PoolWriter::append(std::span<const std::byte> source) {
  for (std::size_t at = 0; at < source.size(); at += kLongestUnaskedCopy) {
    if (at != 0 && claim_.session.interrupted()) return segment::Deadline::interruption();
    std::memcpy(data_ + size_ + at, &source[at], std::min(kLongestUnaskedCopy, source.size() - at));
  }
  size_ += source.size();
  return {};
}

// For a stream that failed on its way to disk, and stayed in memory.
Status PoolWriter::leave_disk() {
  return claim_.has_been_to_disk ? discard_earlier_try(claim_) : Status();
}

Status PoolWriter::seal() {
  if (Status left = leave_disk(); !left) return left;
  return claim_.seal(size_);
}

Result<View> PoolWriter::seal_to_view() {
  if (Status left = leave_disk(); !left) return left;
  return claim_.seal_to_view(size_);
}

Status PoolWriter::refuse(std::uint64_t size, const std::string& reason) const {
  return {Code::kNoMemory,
          fmt::format("no room for {} of block {} at level {}: {}", format_size(size),
                      store::quote_name(store::name_of(claim_.session.segment, claim_.id())),
                      traits(claim_.level()).name, reason)};
}

}  // namespace spillway::detail
