#include "shm/client/hand_over.hpp"

#include <fmt/format.h>

#include <charconv>
#include <optional>

#include "shm/client/fork/child_sessions.hpp"
#include "shm/client/read/copy_on_write.hpp"
#include "shm/client/read/pinning.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/store/blocks/blocks.hpp"
#include "shm/store/blocks/groups.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::detail {
namespace {

constexpr std::uint8_t kOneLockHold = 0x10;
static_assert((kOneLockHold & store::mask_of(store::PinKind::kHold)) == kOneLockHold);

Status has_ended(const Keeper& keeper) {
  return {Code::kNoStore, fmt::format("the job of process {} has ended", keeper.pid)};
}

// Under the lock a success lasts, as a slot is vacated only with its state changed.
Result<Id> slot_of(const segment::Segment& segment, const Keeper& keeper) {
  const auto [slot, incarnation] = segment::Tenure::from_word(keeper.tenure);
  if (Status mapped = segment.catch_up(); !mapped) return mapped;
  if (slot < segment.mapped_slots() && segment.slots[slot].incarnation == incarnation &&
      segment.slots[slot].state == segment::SlotState::kOccupied &&
      segment.slots[slot].pid == keeper.pid) {
    return slot;
  }
  return has_ended(keeper);
}

// Calls `change` under the lock, with the row of a block that the keeper or this client owns, and
// with the keeper's slot.
template <typename Change>
Status with_owned(Session& session, std::string_view text, const Keeper& keeper, Change change) {
  if (Status valid = store::validate_name(text, "block"); !valid) return valid;
  const store::Name name(text);
  SessionLock locked(session);
  if (Status status = locked.lock(); !status) return status;
  if (Status latched = locked.latch(name.hash); !latched) return latched;
  const Result<Id> slot = slot_of(session.segment, keeper);
  if (!slot) return slot.status();
  const Id id = store::locate_live(locked, name).sealed;
  if (id == kNil) return no_such_block(text);
  if (!session.pins.owns(id) && !store::PinRow(session.segment, *slot).owns(id))
    return {Code::kInvalidArgument, "this client does not own block " + store::quote_name(text)};
  return change(locked, id, *slot);
}

// One that has died has its slot until it is reaped, and would then lose what it was given.
Result<Session*> session_of_sender(const Client& client, const Keeper& keeper) {
  Result<Session*> session = Access::attachment_of(client).session();
  if (session && !segment::is_alive((*session)->segment, segment::Tenure::from_word(keeper.tenure)))
    return has_ended(keeper);
  return session;
}

// A kill in between leaves two owners, of which the reaper takes the dead one.
Status pass_ownership(SessionLock& locked, Id id, Id slot) {
  store::PinRow keeper(locked.segment, slot);
  if (Status covered = keeper.cover(id); !covered) return covered;
  keeper.own(id);
  alloc::crash_point();
  if (locked.session.pins.owns(id)) store::disown(locked, id, locked.own_slot());
  return {};
}

struct PlaceInBlock {
  Id row;
  std::uint64_t start;
};

// The caller's own view keeps that block in place, so no other resident one has this offset.
std::optional<PlaceInBlock> viewed_block_at(const segment::Segment& segment, std::uint64_t offset,
                                            std::uint64_t size) {
  std::optional<PlaceInBlock> place;
  for (const Id slot : ChildSessions::slots_in(segment)) {
    store::for_each_pin(segment, slot, store::PinKind::kView, [&](Id id) {
      const store::Found found{id, store::state_of(segment, id)};
      const std::uint64_t start = segment.keys[id].extent.start;
      const std::uint64_t end = start + segment.keys[id].extent.length();
      if (start <= offset && offset + size <= end && found.state.has(BlockState::kResident) &&
          !found.state.has(BlockState::kWithdrawn) && store::unchanged(segment, found)) {
        place = {id, offset - start};
      }
    });
  }
  return place;
}

std::optional<PlaceInBlock> place_of(const segment::Segment& segment,
                                     std::span<const std::byte> bytes) {
  if (bytes.empty() || segment.views_revoked()) return {};
  const segment::Region pools = segment.layout.pools;
  const std::uint64_t into_pools =
      reinterpret_cast<std::uintptr_t>(bytes.data()) -
      reinterpret_cast<std::uintptr_t>(segment.read_only(pools.offset));
  const std::optional<std::uint64_t> offset =
      into_pools < pools.size ? pools.offset + into_pools
                              : CopyOnWrite::offset_if_unwritten(segment, bytes);
  return offset ? viewed_block_at(segment, *offset, bytes.size()) : std::nullopt;
}

// A pin cell counts to three, so the keeper has one hold for all the vouchers of a block, and their
// group counts them.
std::string group_of_vouchers(const Keeper& keeper, Id row) {
  return fmt::format("vouchers/{:x}/{}", keeper.tenure, row);
}

Id row_of_vouchers(const Keeper& keeper, std::string_view group) {
  const std::string_view number = group.substr(group.rfind('/') + 1);
  Id row = kNil;
  std::from_chars(number.data(), number.data() + number.size(), row);
  return group == group_of_vouchers(keeper, row) ? row : kNil;
}

}  // namespace

Result<Keeper> become_keeper(const Client& client) {
  const auto session = Access::attachment_of(client).session();
  if (!session) return session.status();
  (*session)->pins.let_others_write();
  return Keeper{(*session)->tenure().word(), (*session)->slot.pid};
}

Status hand_over(const Client& client, std::string_view name, const Keeper& keeper) {
  const auto session = session_of_sender(client, keeper);
  if (!session) return session.status();
  return with_owned(**session, name, keeper, pass_ownership);
}

bool is_in_block(const Client& client, std::span<const std::byte> bytes) {
  return place_of(*Access::attachment_of(client).mapped(), bytes).has_value();
}

Result<std::uint64_t> hand_over_view(const Client& client, std::string_view voucher,
                                     std::span<const std::byte> bytes, const Keeper& keeper) {
  const auto session = session_of_sender(client, keeper);
  if (!session) return session.status();
  const segment::Segment& segment = (*session)->segment;
  const std::optional<PlaceInBlock> place = place_of(segment, bytes);
  if (!place) return Status(Code::kNotFound, "these bytes are not those of a block");

  // By a writer, which takes the lock, so that the group's count is exact.
  const std::string group = group_of_vouchers(keeper, place->row);
  Result<Writer> writer = client.create(voucher, 0, {.group = group, .owned = true});
  if (!writer) return writer.status();
  if (Status sealed = writer->seal(); !sealed) return sealed;
  // The hold comes last, so that a kill never leaves one without a voucher.
  const auto hold = [&](SessionLock& locked, Id id, Id slot) -> Status {
    if (Status covered = store::PinRow(segment, slot).cover(place->row); !covered) return covered;
    if (Status passed = pass_ownership(locked, id, slot); !passed) return passed;
    alloc::crash_point();
    segment.pin_row(slot)[place->row] |= kOneLockHold;
    ++segment.control.pin_handovers;  // Before the caller can drop its view.
    return {};
  };
  if (Status held = with_owned(**session, voucher, keeper, hold); !held) {
    (void)client.remove(voucher);
    return held;
  }
  return place->start;
}

Result<View> take_view(const Client& client, std::string_view voucher, std::uint64_t start,
                       std::uint64_t size, const Keeper& keeper) {
  const auto attached = Access::attachment_of(client).session();
  if (!attached) return attached.status();
  Session& session = **attached;
  const segment::Segment& segment = session.segment;
  Pin pin;
  const auto exchange = [&](SessionLock& locked, Id id, Id slot) -> Status {
    const Id group = store::group_of(segment, id);
    const Id row = row_of_vouchers(keeper, store::group_name(segment, group));
    // A voucher whose sender or an earlier taker was killed may have no hold.
    if (row != kNil && row < store::pin_row_end(segment, slot) &&
        (segment.pin_row(slot)[row] & kOneLockHold) != 0) {
      if (Status covered = session.pins.cover(row); !covered) return covered;
      pin = add_pin(session, row, Pin::Kind::kView);
      ++segment.control.pin_handovers;
      alloc::crash_point();
      if (segment.groups[group].sealed_blocks == 1)
        segment.pin_row(slot)[row] &= static_cast<std::uint8_t>(~kOneLockHold);
      alloc::crash_point();
    }
    store::remove_block(locked, id);
    return pin.held() ? Status() : no_such_block(voucher);
  };
  if (Status exchanged = with_owned(session, voucher, keeper, exchange); !exchanged)
    return exchanged;

  Result<View> whole = view_wherever(session, std::move(pin), /*shared_only=*/true);
  if (!whole) return whole;
  const std::span<const std::byte> bytes = whole->bytes();
  if (start > bytes.size() || size > bytes.size() - start) {
    return Status(Code::kInvalidArgument, fmt::format("a block of {} bytes has no {} from byte {}",
                                                      bytes.size(), size, start));
  }
  return Access::make<View>(std::move(Access::pin_of(*whole)), bytes.subspan(start, size),
                            kRawBytes);
}

Result<std::vector<std::string>> names_kept(const Client& client, const Keeper& keeper) {
  const segment::Segment& segment = *Access::attachment_of(client).mapped();
  if (segment.stopped()) return segment::store_stopped(segment.file.name());
  const Result<Id> slot = slot_of(segment, keeper);
  if (!slot) return slot.status();
  const store::PinRow row(segment, *slot);
  std::vector<std::string> names;
  store::for_each_pin(segment, *slot, store::PinKind::kOwner, [&](Id id) {
    for (;;) {
      const store::Found found{id, store::state_of(segment, id)};
      // The row may be another block's by now.
      if (!found.state.has(BlockState::kVisible) || !row.owns(id)) return;
      std::string name = store::name_of(segment, id);
      if (store::unchanged(segment, found)) return names.push_back(std::move(name));
    }
  });
  return names;
}

}  // namespace spillway::detail
