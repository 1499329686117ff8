#include "shm/client/write/name_claim.hpp"

#include <fmt/core.h>

#include "shm/client/access.hpp"
#include "shm/client/admission.hpp"
#include "shm/store/blocks.hpp"
#include "shm/store/reaper.hpp"

namespace spillway::detail {
namespace {

using segment::Phase;

Status validate_put(std::string_view name, std::string_view group, Level level) {
  if (Status valid = store::validate_name(name, "block"); !valid) return valid;
  if (level == Level::kNone || level > Level::kMemoryAndDiskDeser) {
    return {Code::kInvalidArgument,
            "level NONE stores nothing; choose a level with memory or disk"};
  }
  return group.empty() ? Status() : store::validate_name(group, "group");
}

// A dead writer's draft does not count, even if the coordinator has yet to notice or is down.
Status require_unused(SessionLock& lock, const store::Name& name) {
  for (;;) {
    if (store::find_in_phase(lock, name, Phase::kSealed) != kNil) {
      return store::name_taken(name.text);
    }
    const Id draft = store::find_in_phase(lock, name, Phase::kDraft);
    if (draft == kNil) return {};
    const Id writer = lock.entry(draft).holder;
    // Asked before we unlock: afterwards the slot may be a reaper's, or a new worker's.
    if (lock.segment.file.is_locked(writer) &&
        lock.segment.slots[writer].tenancy == segment::Tenancy::kOccupied) {
      return {Code::kAlreadyExists,
              fmt::format("block {} exists: pid {} is writing it", store::quoted(name.text),
                          lock.segment.slots[writer].pid.load())};
    }
    lock.release();
    const Result<bool> reaped = store::reap_if_dead(lock, writer, lock.session.patience());
    if (!reaped) return reaped.status();
    if (!*reaped) {  // Someone else is reaping it.
      segment::Deadline deadline(lock.session.patience());
      const Status waited = lock.session.await(
          lock.control.memory_changed, Wait::kBlock, deadline,
          [&] {
            return lock.segment.slots[writer].tenancy != segment::Tenancy::kReaping ||
                   !lock.segment.file.is_locked(writer);
          },
          [] { return "a dead writer to be reaped"; });
      if (!waited) return waited;
    }
    if (Status status = lock.lock(); !status) return status;
  }
}

}  // namespace

Status NameClaim::open(SessionLock& lock, std::string_view name, const PutOptions& options) {
  level_ = options.level.value_or(session.default_pool() == Pool::kOnHeap ? Level::kMemoryAndDiskSer
                                                                          : Level::kOffHeap);
  type = options.type;
  owned_ = options.owned;
  replace_ = options.replace;
  if (Status valid = validate_put(name, options.group, level_); !valid) return valid;
  if (traits(level_).replicas > 1) session.warn_of_replicas(level_);
  const store::Name key(name);
  const std::string_view group = options.group.empty() ? store::implied_group(name) : options.group;
  __builtin_prefetch(&session.segment.buckets[key.hash & (session.segment.layout.bucket_count - 1)],
                     1);

  if (Status status = lock.lock(); !status) return status;
  if (const Id old = options.replace ? store::find_in_phase(lock, key, Phase::kSealed) : kNil;
      old != kNil && !traits(lock.entry(old).level).disk) {
    if (Status covered = session.pins.cover(old); !covered) return covered;
    replaced_ = add_pin(session, old, Pin::Kind::kHold);
  }
  for (;;) {  // Either step may unlock, and so undo the other.
    if (Status unused = options.replace ? Status() : require_unused(lock, key); !unused)
      return unused;
    if (lock.control.blocks.available() > 0) break;
    if (Status room = make_room_in_directory(lock, group); !room) return room;
  }
  const Result<Id> id = store::open_draft(lock, key, group, level_, owned_);
  if (id) id_ = *id;
  return id.status();
}

Status NameClaim::usable() const {
  if (session.inherited()) return Session::inherited_handle();
  return id_ == kNil ? spent_handle("writer") : Status();
}

Status NameClaim::seal(std::uint64_t size) {
  if (Status covered = owned_ ? session.pins.cover(id_) : Status(); !covered) return covered;
  store::Lock lock(session.segment, session.tenure());
  if (Status status = lock.acquire(session.patience()); !status) return status;
  if (owned_) session.pins.own(id_);  // First, so that the reaper finds the block after a kill.
  if (Status sealed = store::seal(lock, id_, size, type, replace_); !sealed) return sealed;
  lock.release();
  id_ = kNil;
  replaced_ = {};
  return {};
}

Result<View> NameClaim::seal_to_view(std::uint64_t size) {
  if (Status covered = session.pins.cover(id_); !covered) return covered;
  Pin pin = add_pin(session, id_, Pin::Kind::kView);
  if (Status sealed = seal(size); !sealed) return sealed;
  return view_wherever(session, std::move(pin));
}

void NameClaim::abort() {
  const Id id = std::exchange(id_, kNil);
  if (id == kNil || session.inherited()) return;
  store::Lock lock(session.segment, session.tenure());
  if (lock.try_acquire()) {
    store::remove_block(lock, id);
  } else {
    store::abandon(session.segment, id);
  }
}

}  // namespace spillway::detail
