#pragma once

#include <string_view>

#include "shm/client/session/access.hpp"
#include "shm/client/session/private_buffer.hpp"
#include "shm/client/session/session.hpp"
#include "shm/store/directory/directory.hpp"
#include "spillway/view.hpp"

// Finding a block and keeping it: look up, pin, validate.
namespace spillway::detail {

using store::BlockState;

constexpr store::PinKind field_of(Pin::Kind kind) {
  return kind == Pin::Kind::kView ? store::PinKind::kView : store::PinKind::kHold;
}

// For a block that cannot go away: the caller has the lock, a pin on it, or its draft.
inline Pin add_pin(Session& session, Id id, Pin::Kind kind) {
  session.pins.add(id, field_of(kind));
  // A child could come to see this view, though the fork was too far on to copy its pin.
  if (kind == Pin::Kind::kView && segment::fork_under_way()) segment::hold_off_forks();
  session.retain();
  return {&session, id, kind};
}

// Pins the block if it is still as it was found.
inline Pin try_pin(Session& session, const store::Found& found, Pin::Kind kind) {
  if (found.state.has(BlockState::kWithdrawn)) return {};
  alloc::crash_point();
  Pin pin = add_pin(session, found.id, kind);
  alloc::crash_point();
  if (store::state_of(session.segment, found.id) != found.state) return {};
  return pin;
}

// Counts a miss, but neither counts a hit nor stamps.
Result<Pin> pin_block(Session& session, std::string_view name, Pin::Kind kind, Timeout wait);

// Gives compaction the chance to move a block that it waits for, before a new view fixes it again.
void give_way_to_compaction(const segment::Segment& segment, Id id);

// The state of a pinned block, once nobody is withdrawing or moving it. One that is being
// restored can be read from disk meanwhile.
Result<BlockState> await_at_rest(Session& session, Id id);

// `pin` is a view of a resident block.
inline View view_in_place(const segment::Segment& segment, Pin pin, BlockState state) {
  const segment::BlockKey& key = segment.keys[pin.entry()];
  const TypeTag type =
      state.has(BlockState::kTyped) ? segment.entries[pin.entry()].type.get() : kRawBytes;
  return Access::make<View>(
      std::move(pin), std::span(segment.read_only(key.extent.start), key.extent.length()), type);
}
View view_of_copy(std::unique_ptr<PrivateBuffer> buffer, std::size_t size, TypeTag type);
// In place if the block is resident, else a private copy from disk. `pin` is a view.
Result<View> view_wherever(Session& session, Pin pin, bool shared_only);
[[gnu::noinline]] Status no_shared_memory_for(std::string_view name, std::uint64_t size);

[[gnu::noinline]] Status no_such_block(std::string_view name);

}  // namespace spillway::detail
