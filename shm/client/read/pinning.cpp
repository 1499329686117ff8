#include "shm/client/read/pinning.hpp"

#include <fmt/format.h>

#include "shm/client/read/disk_reads.hpp"
#include "shm/client/read/promotion.hpp"
#include "shm/client/session/access.hpp"
#include "shm/client/session/failures.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/placement/obstacles.hpp"
#include "shm/store/statistics/hits.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::detail {
namespace {

// A withdrawal ends with its transaction. If that takes long, the lock tells dead from stopped.
Status outlast_withdrawal(Session& session, const store::Found& found) {
  if (segment::spin_until(
          [&] { return store::state_of(session.segment, found.id) != found.state; }))
    return {};
  SessionLock lock(session);
  const Status locked = lock.lock();
  return locked ? store::latch_row(lock, found.id, session.wait_limit()) : locked;
}

}  // namespace

[[gnu::hot, gnu::flatten]] void Pin::release() noexcept {
  if (kind_ == Kind::kPrivate) {
    static_cast<PrivateBuffer*>(owner_)->release();
    return;
  }
  auto* session = static_cast<Session*>(owner_);
  if (session->inherited()) session = kind_ == Kind::kView ? session->child() : nullptr;
  if (session == nullptr) return;
  session->unpin(entry_, field_of(kind_));
  session->release();
}

Status no_such_block(std::string_view name) {
  if (Status valid = store::validate_name(name, "block"); !valid) return valid;
  return {Code::kNotFound, "there is no block " + store::quote_name(name)};
}

Status no_shared_memory_for(std::string_view name, std::uint64_t size) {
  return {Code::kNoMemory,
          fmt::format("block {} of {} cannot be in a pool now, and shared_only forbids a private "
                      "copy; stream it, or free some of the pool",
                      store::quote_name(name), format_size(size))};
}

void give_way_to_compaction(const segment::Segment& segment, Id id) {
  if (segment.control.draining != id) return;
  const auto limit = segment::Clock::now() + store::kObstacleTimeout;
  // By then the coordinator would have given up, so it is stopped or dead.
  if (!segment.control.job_done.wait_until(limit, [&] { return segment.control.draining != id; }))
    segment.control.draining = kNil;
}

Result<Pin> pin_block(Session& session, std::string_view name, Pin::Kind kind, Timeout wait) {
  if (Status valid = store::validate_name(name, "block"); !valid) return valid;
  const store::Name key(name);
  const segment::Segment& segment = session.segment;
  std::optional<segment::Deadline> deadline;
  for (;;) {
    const store::Found found = store::find_live(segment, key);
    Status status;
    if (found.id == kNil) {
      if (Status mapped = segment.catch_up(); !mapped) return mapped;
      if (wait > Timeout::zero()) {
        if (!deadline) deadline.emplace(session.wait_limit(wait));
        status = session.await(
            segment.control.name_changed[store::Locked::name_signal_index(key.hash)], Wait::kBlock,
            *deadline, [&] { return store::find_live(segment, key).id != kNil; },
            [&] { return "block " + store::quote_name(name) + " to be sealed"; });
        if (!status) status = as_a_miss(std::move(status));
      } else {
        status = no_such_block(name);
      }
      if (!status) store::count_miss(segment, session.tenure().slot, key);
    } else if (found.state.has(BlockState::kWithdrawn)) {
      status = outlast_withdrawal(session, found);
    } else if (status = session.pins.cover(found.id); status) {
      if (kind == Pin::Kind::kView) give_way_to_compaction(segment, found.id);
      if (Pin pin = try_pin(session, found, kind); pin.held()) return pin;
    }
    if (!status) return status;
  }
}

Result<BlockState> await_at_rest(Session& session, Id id) {
  const segment::Segment& segment = session.segment;
  for (;;) {
    const BlockState state = store::state_of(segment, id);
    const auto is_on_disk = [&] { return store::is_being_restored(segment.entries[id].condition); };
    Status waited;
    if (state.has(BlockState::kWithdrawn)) {
      waited = outlast_withdrawal(session, {id, state});
    } else if (state.has(BlockState::kComing) && !is_on_disk()) {
      waited = session.await_coordinator(segment.control.job_done, {.block = id}, [&] {
        return store::state_of(segment, id) != state || is_on_disk();
      });
    } else if (segment.has_grown()) {  // The block may lie in a new part of its pool.
      waited = segment.catch_up();
    } else {
      return state;
    }
    if (!waited) return waited;
  }
}

View view_of_copy(std::unique_ptr<PrivateBuffer> buffer, std::size_t size, TypeTag type) {
  buffer->make_read_only();
  const std::span<const std::byte> bytes = buffer->bytes().first(size);
  return Access::make<View>(Pin(buffer.release()), bytes, type);
}

Result<View> view_wherever(Session& session, Pin pin, bool shared_only) {
  const Id id = pin.entry();
  if (shared_only && store::is_being_restored(session.segment.entries[id].condition)) {
    if (Status promoted = promote(session, id, true); !promoted) return promoted;
  }
  const Result<BlockState> state = await_at_rest(session, id);
  if (!state) return state.status();
  if (state->has(BlockState::kResident)) {
    // A fork that copies the views may have found this one still on its way.
    if (segment::fork_under_way()) segment::hold_off_forks();
    return view_in_place(session.segment, std::move(pin), *state);
  }

  const std::uint64_t size = session.segment.keys[id].extent.length();
  if (shared_only) return no_shared_memory_for(store::name_of(session.segment, id), size);
  auto buffer = PrivateBuffer::map(session, size);
  if (!buffer) return buffer.status();
  if (Status read = read_frames(session, id, 0, (*buffer)->bytes()); !read) return read;
  return view_of_copy(std::move(*buffer), size, session.segment.entries[id].type);
}

}  // namespace spillway::detail
