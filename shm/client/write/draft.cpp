#include "shm/client/write/draft.hpp"

#include <fmt/core.h>

#include <cstring>

#include "shm/client/access.hpp"
#include "shm/client/admission.hpp"
#include "shm/client/disk_transfer.hpp"
#include "shm/store/blocks.hpp"
#include "shm/store/events.hpp"
#include "shm/store/groups.hpp"
#include "shm/store/memory.hpp"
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

Status too_large(std::uint64_t size) {
  return {Code::kInvalidArgument,
          fmt::format("a block may have at most {}, and this one has {} bytes",
                      format_size(alloc::kMaxSize), size)};
}

// A dead writer's draft does not count, even if the coordinator has yet to notice or is down.
Status require_unused(SessionLock& locked, const store::Name& name) {
  for (;;) {
    if (store::find_in_phase(locked, name, Phase::kSealed) != kNil) {
      return {Code::kAlreadyExists, "block " + store::quoted(name.text) +
                                        " exists; remove it first, or ask to replace it"};
    }
    const Id draft = store::find_in_phase(locked, name, Phase::kDraft);
    if (draft == kNil) return {};
    const Id writer = locked.entry(draft).holder;
    // Asked before we unlock: afterwards the slot may be a reaper's, or a new worker's.
    if (locked.segment.file.is_locked(writer) &&
        locked.segment.slots[writer].tenancy == segment::Tenancy::kOccupied) {
      return {Code::kAlreadyExists,
              fmt::format("block {} exists: pid {} is writing it", store::quoted(name.text),
                          locked.segment.slots[writer].pid.load())};
    }
    locked.release();
    const Result<bool> reaped = store::reap_if_dead(locked, writer, locked.session.patience());
    if (!reaped) return reaped.status();
    if (!*reaped) {  // Someone else is reaping it.
      segment::Deadline deadline(locked.session.patience());
      const Status waited = locked.session.await(
          locked.control.memory_changed, Wait::kBlock, deadline,
          [&] {
            return locked.segment.slots[writer].tenancy != segment::Tenancy::kReaping ||
                   !locked.segment.file.is_locked(writer);
          },
          [] { return "a dead writer to be reaped"; });
      if (!waited) return waited;
    }
    if (Status status = locked.lock(); !status) return status;
  }
}

}  // namespace

Status Draft::open(SessionLock& locked, std::string_view name, const PutOptions& options) {
  level_ = options.level.value_or(
      session_.default_pool() == Pool::kOnHeap ? Level::kMemoryAndDiskSer : Level::kOffHeap);
  type_ = options.type;
  owned_ = options.owned;
  if (Status valid = validate_put(name, options.group, level_); !valid) return valid;
  if (traits(level_).replicas > 1) session_.warn_of_replicas(level_);
  const store::Name key(name);
  const std::string_view group = options.group.empty() ? store::implied_group(name) : options.group;
  __builtin_prefetch(
      &session_.segment.buckets[key.hash & (session_.segment.layout.bucket_count - 1)], 1);

  if (Status status = locked.lock(); !status) return status;
  if (const Id old = options.replace ? store::find_in_phase(locked, key, Phase::kSealed) : kNil;
      old != kNil && !traits(locked.entry(old).level).disk) {
    if (Status covered = session_.pins.cover(old); !covered) return covered;
    replaced_ = add_pin(session_, old, Pin::Kind::kHold);
  }
  for (;;) {  // Either step may unlock, and so undo the other.
    if (Status unused = options.replace ? Status() : require_unused(locked, key); !unused)
      return unused;
    if (locked.control.blocks.available() > 0) break;
    if (Status room = make_room_in_directory(locked, group); !room) return room;
  }
  const Result<Id> id = store::open_draft(locked, key, group, level_, owned_);
  if (id) id_ = *id;
  return id.status();
}

Result<bool> Draft::reserve(SessionLock& locked, std::uint64_t capacity) {
  if (capacity > alloc::kMaxSize) return too_large(capacity);
  const LevelTraits& level = traits(level_);
  if (!level.memory) return false;
  const segment::BlockEntry& entry = locked.entry(id_);
  const std::uint64_t charge = alloc::charge_for(capacity);
  const std::uint64_t extra = charge - entry.charged;
  const alloc::Ledger& ledger = locked.segment.pool(level.pool).ledger;
  const Id spared = store::spared_by(entry.group);

  if (extra > ledger.free()) {
    Result<bool> room =
        make_room(locked, level.pool, spared, [&] { return ledger.storage_shortfall(extra); });
    if (!room) return room;
    if (!*room && level.disk) return false;
    if (!*room) return refuse(locked, capacity, explain_full_pool(locked, level.pool, spared));
  }
  if (Status room = locked.reserve_extents(); !room) return room;
  store::set_charge(locked, id_, charge);
  store::place(locked, id_);
  locked.txn.commit();
  store::note_pressure(locked, level.pool, extra, spared);

  if (entry.place != segment::Place::kResident) {
    if (Status placed = await_placement(locked, id_); !placed) {
      abort();  // Its bytes may be moving.
      return placed;
    }
  }
  data_ = session_.segment.writable(session_.segment.keys[id_].start);
  if (entry.charged == charge) {
    capacity_ = charge;
    return true;
  }
  if (level.disk) return false;
  return refuse(locked, capacity, explain_fragmentation(locked, level.pool));
}

Status Draft::refuse(SessionLock& locked, std::uint64_t size, const std::string& reason) const {
  const std::string message =
      fmt::format("no room for {} of block {} at level {}: {}", format_size(size),
                  store::quoted(store::name_of(locked.segment, id_)), traits(level_).name, reason);
  locked.control.statistics.refusals.add();
  segment::store_text(locked.control.statistics.last_refusal, message);
  store::record_event(locked, store::Event::kRefused, id_, size);
  return {Code::kNoMemory, message};
}

Status Draft::start_in_place(SessionLock& locked, std::uint64_t size) {
  const Result<bool> in_pool = reserve(locked, size);
  if (locked.held()) locked.release();
  if (!in_pool) return in_pool.status();
  size_ = size;
  if (*in_pool) return {};

  auto buffer = PrivateBuffer::map(size);
  if (!buffer) return buffer.status();
  buffer_ = std::move(*buffer);
  data_ = buffer_->bytes().data();
  where_ = Where::kPrivate;
  return {};
}

Status Draft::start_stream(SessionLock& locked, std::optional<std::uint64_t> expected_size) {
  const Result<bool> in_pool =
      reserve(locked, expected_size.value_or(session_.segment.shape.unroll_threshold));
  if (locked.held()) locked.release();
  if (in_pool && !*in_pool) {
    where_ = Where::kDisk;
    data_ = nullptr;
  }
  return in_pool.status();
}

Status Draft::write_whole(SessionLock& locked, std::span<const std::byte> source) {
  if (Status started = start_stream(locked, source.size()); !started) return started;
  size_ = source.size();
  if (where_ == Where::kDisk) {
    where_ = Where::kWritten;
    return write_all_to_disk(source);
  }
  if (!source.empty()) std::memcpy(data_, source.data(), source.size());
  return {};
}

Status Draft::usable() const {
  if (session_.inherited()) return Session::inherited_handle();
  return id_ == kNil ? spent_handle("writer") : Status();
}

Status Draft::append(std::span<const std::byte> source) {
  if (Status status = usable(); !status || source.empty()) return status;
  if (where_ == Where::kWritten) return spent_handle("writer");
  if (where_ == Where::kPool && size_ + source.size() > capacity_) {
    if (Status grown = grow_or_go_to_disk(size_ + source.size()); !grown) return grown;
  }
  if (where_ == Where::kDisk) return append_to_disk(source);
  std::memcpy(data_ + size_, source.data(), source.size());
  size_ += source.size();
  return {};
}

Status Draft::grow_or_go_to_disk(std::uint64_t size) {
  const double wanted = std::min(static_cast<double>(size) * session_.segment.shape.unroll_growth,
                                 static_cast<double>(alloc::kMaxSize));
  SessionLock locked(session_);
  if (Status status = locked.lock(); !status) return status;
  const Result<bool> in_pool = reserve(locked, std::max(size, static_cast<std::uint64_t>(wanted)));
  if (!in_pool || *in_pool) return in_pool.status();
  locked.release();

  const std::span<const std::byte> unrolled = bytes();
  where_ = Where::kDisk;
  data_ = nullptr;
  size_ = 0;
  if (Status written = append_to_disk(unrolled); !written) return written;
  if (Status status = locked.lock(); !status) {
    abort();
    return status;
  }
  store::release_memory(locked, id_);
  locked.txn.commit();
  return {};
}

Status Draft::append_to_disk(std::span<const std::byte> source) {
  while (!source.empty()) {
    // Whole frames go straight from the caller's memory.
    std::span<const std::byte> frames =
        source.first(tail_.empty() ? alloc::round_down(source.size(), kFrameSize) : 0);
    std::size_t taken = frames.size();
    if (taken == 0) {
      taken = std::min(source.size(), kFrameSize - tail_.size());
      tail_.reserve(kFrameSize);
      tail_.insert(tail_.end(), source.data(), source.data() + taken);
      if (tail_.size() == kFrameSize) frames = tail_;
    }
    if (Status written = write_frames(session_, id_, size_ / kFrameSize, frames, false); !written) {
      abort();
      return written;
    }
    if (tail_.size() == kFrameSize) tail_.clear();
    size_ += taken;
    source = source.subspan(taken);
  }
  return {};
}

Status Draft::shrink(std::uint64_t size) {
  if (Status status = usable(); !status) return status;
  if (size > size_) {
    return {Code::kInvalidArgument,
            fmt::format("cannot shrink a block of {} bytes to {}", size_, size)};
  }
  size_ = size;
  return {};
}

// A file cannot change directory, so when its directory is set aside the block starts again.
Status Draft::write_all_to_disk(std::span<const std::byte> source) {
  const segment::Counter& set_aside = session_.segment.control.statistics.disk.failed_directories;
  for (;;) {
    // Also after a seal that failed: the caller may have changed the bytes since.
    if (std::exchange(partly_written_, true)) {
      SessionLock locked(session_);
      if (Status status = locked.lock(); !status) return status;
      if (Status discarded = store::discard_draft_copy(locked, id_); !discarded) return discarded;
    }
    const std::uint64_t before = set_aside;
    Status written = write_frames(session_, id_, 0, source, true);
    const bool disk_failed = written.code() == Code::kIo || written.code() == Code::kNoSpace;
    if (!disk_failed || set_aside <= before ||
        set_aside >= session_.segment.preamble.spill_directories().size()) {
      return written;
    }
  }
}

Status Draft::finish_disk_copy() {
  if (where_ == Where::kPrivate) return write_all_to_disk(bytes());
  Status written = write_frames(session_, id_, size_ / kFrameSize, tail_, true);
  if (written) {
    where_ = Where::kWritten;
  } else {
    abort();
  }
  return written;
}

Status Draft::seal() {
  if (Status status = usable(); !status) return status;
  if (where_ == Where::kPrivate || where_ == Where::kDisk) {
    if (Status written = finish_disk_copy(); !written) return written;
  }
  if (Status covered = owned_ ? session_.pins.cover(id_) : Status(); !covered) return covered;

  store::Locked locked(session_.segment, session_.tenure());
  if (Status status = locked.acquire(session_.patience()); !status) return status;
  if (owned_) session_.pins.own(id_);  // First, so that the reaper finds the block after a kill.
  if (Status sealed = store::seal(locked, id_, size_, type_); !sealed) return sealed;
  locked.release();
  id_ = kNil;
  data_ = nullptr;
  buffer_.reset();
  replaced_ = {};
  return {};
}

Result<View> Draft::seal_to_view() {
  if (Status status = usable(); !status) return status;
  if (where_ == Where::kPrivate) {  // It is in hand, so there is no need to read it back.
    std::unique_ptr<PrivateBuffer> buffer = std::move(buffer_);
    Status sealed = seal();
    if (sealed) return view_of_copy(std::move(buffer), size_, type_);
    buffer_ = std::move(buffer);
    return sealed;
  }
  if (Status covered = session_.pins.cover(id_); !covered) return covered;
  Pin pin = add_pin(session_, id_, Pin::Kind::kView);
  if (Status sealed = seal(); !sealed) return sealed;
  return view_wherever(session_, std::move(pin));
}

void Draft::abort() {
  const Id id = std::exchange(id_, kNil);
  data_ = nullptr;
  if (id == kNil || session_.inherited()) return;
  store::Locked locked(session_.segment, session_.tenure());
  if (locked.try_acquire()) {
    store::remove_block(locked, id);
  } else {
    locked.entry(id).abandoned = true;
    store::request_sweep(session_.segment);
  }
}

}  // namespace spillway::detail
