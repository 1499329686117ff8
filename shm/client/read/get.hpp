#pragma once

#include "shm/client/read/pinning.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/statistics/hits.hpp"

namespace spillway::detail {

// Spark's get: pins, stamps, counts the hit, and promotes.
Result<Pin> use_block(Session& session, std::string_view name, Pin::Kind kind,
                      const GetOptions& options);

[[gnu::noinline]] Result<View> get_view(Session& session, std::string_view name,
                                        const GetOptions& options);

// The common case in a straight line, inlined into the gets of C++ and of C. A bad name is in no
// bucket, so it needs no check here.
template <typename OnView, typename Otherwise>
auto get_if_resident(Session& session, std::string_view name, OnView on_view, Otherwise otherwise) {
  const store::Found found = name.size() <= kMaxNameLength
                                 ? store::find_visible(session.segment, store::Name(name))
                                 : store::Found();
  if (found.state.has(BlockState::kResident) && !store::has_expired(session.segment, found) &&
      session.pins.covers(found.id) && session.segment.control.draining != found.id &&
      !session.segment.has_grown()) {
    __builtin_prefetch(&session.segment.stamps[found.id], 1);
    auto& hits = store::memory_hits_of(session.segment, session.tenure().slot, found);
    if (Pin pin = try_pin(session, found, Pin::Kind::kView); pin.held()) {
      store::count_memory_hit(session.segment, hits, found.id);
      return on_view(view_in_place(session.segment, std::move(pin), found.state));
    }
  }
  return otherwise();
}

}  // namespace spillway::detail
