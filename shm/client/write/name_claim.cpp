#include "shm/client/write/name_claim.hpp"

#include <fmt/format.h>

#include "shm/client/session/access.hpp"
#include "shm/client/session/admission.hpp"
#include "shm/store/blocks/blocks.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/persist/read_only.hpp"
#include "shm/store/transactions/reaper.hpp"

namespace spillway::detail {
namespace {

[[gnu::noinline]] Status ttl_is_not_positive(Timeout ttl) {
  return {Code::kInvalidArgument,
          fmt::format("a ttl must be positive, and this one is {} ms; leave it out for a block "
                      "that does not expire",
                      ttl.count())};
}

[[gnu::noinline]] Status require_unsaved_put(const segment::Segment& segment,
                                             const store::NewBlock& block,
                                             const PutOptions& options) {
  const LevelTraits& level = traits(block.level);
  // An owned block is not saved, but would have nowhere to go if its level has no memory.
  if (level.disk && !(options.owned && level.memory)) {
    return store::refuse_as_read_only(segment,
                                      fmt::format("put block {} at level {}, which has disk",
                                                  store::quote_name(block.name.text), level.name));
  }
  return options.replace ? store::require_unsaved_name(segment, block.name, "replace") : Status();
}

}  // namespace

// A dead writer's draft does not count, even if the coordinator has yet to notice or is down.
[[gnu::noinline]] Status require_unused(SessionLock& lock, const store::Name& name,
                                        store::NameSite& site) {
  for (;;) {
    if (Status latched = lock.latch(name.hash); !latched) return latched;
    site = store::locate_live(lock, name);
    if (site.sealed != kNil) return store::name_taken(name.text);
    if (site.draft == kNil) return {};
    const Id writer = lock.entry(site.draft).writer;
    // Asked before we unlock: afterwards the slot may be a reaper's, or a new worker's.
    if (lock.segment.file.is_locked(writer) &&
        lock.segment.slots[writer].state == segment::SlotState::kOccupied) {
      return {Code::kAlreadyExists,
              fmt::format("block {} exists: pid {} is writing it", store::quote_name(name.text),
                          lock.segment.slots[writer].pid.load())};
    }
    lock.release();
    const Result<bool> reaped = store::reap_if_dead(lock, writer, lock.session.wait_limit());
    if (!reaped) return reaped.status();
    if (!*reaped) {  // Someone else is reaping it.
      segment::Deadline deadline(lock.session.wait_limit());
      const Status waited = lock.session.await(
          lock.control.memory_changed, Wait::kBlock, deadline,
          [&] {
            return lock.segment.slots[writer].state != segment::SlotState::kReaping ||
                   !lock.segment.file.is_locked(writer);
          },
          [] { return "a dead writer to be reaped"; });
      if (!waited) return waited;
    }
    if (Status status = lock.lock(); !status) return status;
  }
}

Status validate_put(Session& session, const store::NewBlock& block, const PutOptions& options) {
  if (Status valid = store::validate_name(block.name.text, "block"); !valid) return valid;
  if (block.level == Level::kNone || block.level > Level::kMemoryAndDiskDeser) {
    return {Code::kInvalidArgument,
            "level NONE stores nothing; choose a level with memory or disk"};
  }
  if (Status valid = block.group.empty() ? Status() : store::validate_name(block.group, "group");
      !valid)
    return valid;
  if (block.ttl <= Timeout::zero()) return ttl_is_not_positive(block.ttl);
  if (traits(block.level).replicas > 1) session.warn_of_replicas(block.level);
  if (session.segment.shape.read_only == 0) return {};
  return require_unsaved_put(session.segment, block, options);
}

Status NameClaim::open(SessionLock& lock, const store::NewBlock& block, const PutOptions& options,
                       std::uint64_t size) {
  store::prefetch_bucket(session.segment, block.name);
  if (Status valid = validate_put(session, block, options); !valid) return valid;
  level_ = block.level;
  ttl_ = block.ttl;
  expires_at_ = block.expires_at;
  predecessor_ = block.predecessor;
  type = options.type;
  owned_ = options.owned;
  replace_ = options.replace;
  shared_only_ = options.shared_only;

  if (Status status = lock.lock(); !status) return status;
  store::NameSite site;
  for (;;) {  // Either step may unlock, and so undo the other.
    if (Status latched = lock.latch(block.name.hash); !latched) return latched;
    site = store::locate_live(lock, block.name);
    if (!block.may_follow(session.segment, site.sealed))
      return store::name_has_changed(block.name.text);
    if ((site.sealed | site.draft) != kNil) {
      Status named =
          replace_ ? keep_replaced(lock, site.sealed) : require_unused(lock, block.name, site);
      if (!named) return named;
    }
    const auto lacking = store::lacking_row(lock, block);
    if (!lacking) break;
    if (Status room = make_room_in_table(lock, *lacking, block.group); !room) return room;
  }
  const bool wants_memory = traits(level_).memory && size <= alloc::kMaxSize;
  id_ = store::open_draft(lock, block, site, owned_, wants_memory ? alloc::charge_for(size) : 0);
  return {};
}

[[gnu::noinline]] Status NameClaim::keep_replaced(const store::Locked& locked, Id old) {
  if (old == kNil || replaced_.held() || traits(locked.entry(old).level).disk) return {};
  Status covered = session.pins.cover(old);
  if (covered) replaced_ = add_pin(session, old, Pin::Kind::kHold);
  return covered;
}

Status NameClaim::allow_private_memory(std::uint64_t size) const {
  return shared_only_ ? no_shared_memory_for(store::name_of(session.segment, id_), size) : Status();
}

Status NameClaim::usable() const {
  if (session.inherited()) return Session::inherited_handle();
  return id_ == kNil ? spent_handle("writer") : Status();
}

Status NameClaim::seal(std::uint64_t size) {
  if (Status covered = owned_ ? session.pins.cover(id_) : Status(); !covered) return covered;
  store::Lock lock(session.segment, session.tenure());
  if (Status status = lock.acquire(session.wait_limit()); !status) return status;
  if (owned_) session.pins.own(id_);  // First, so that the reaper finds the block after a kill.
  const store::Times times = store::times_from_now(ttl_, expires_at_);
  if (Status sealed = store::seal(lock, id_, size, type, replace_, times, predecessor_); !sealed)
    return sealed;
  lock.release();
  id_ = kNil;
  replaced_ = {};
  return {};
}

Result<View> NameClaim::seal_to_view(std::uint64_t size) {
  if (Status covered = session.pins.cover(id_); !covered) return covered;
  Pin pin = add_pin(session, id_, Pin::Kind::kView);
  if (Status sealed = seal(size); !sealed) return sealed;
  return view_wherever(session, std::move(pin), shared_only_);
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
