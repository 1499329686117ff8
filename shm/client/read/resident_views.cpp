#include "shm/client/read/resident_views.hpp"

#include <algorithm>
#include <array>
#include <boost/container/static_vector.hpp>

#include "shm/client/read/get.hpp"
#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/statistics/hits.hpp"

namespace spillway::detail {
namespace {

// As many as the first-level cache keeps until their turn.
constexpr std::size_t kFetchedTogether = 64;

[[gnu::hot, gnu::flatten]] void view_together(Session& session,
                                              std::span<const std::string_view> texts,
                                              std::span<std::optional<View>> views) {
  const segment::Segment& segment = session.segment;
  boost::container::static_vector<store::Name, kFetchedTogether> names;
  for (const std::string_view text : texts) {
    // A bad name is in no bucket.
    const store::Name& name = names.emplace_back(text.size() <= kMaxNameLength ? text : "");
    __builtin_prefetch(&store::bucket_of(segment, name.hash));
  }
  for (const store::Name& name : names) store::prefetch_chain(segment, name);

  std::array<store::Found, kFetchedTogether> found;
  for (std::size_t index = 0; index < names.size(); ++index) {
    found[index] = store::find_visible(segment, names[index]);
    if (!found[index].state.has(BlockState::kResident)) continue;
    __builtin_prefetch(&segment.stamps[found[index].id], 1);
    __builtin_prefetch(&segment.entries[found[index].id]);
    if (found[index].state.has(BlockState::kGrouped))
      __builtin_prefetch(&segment.eviction_flags[found[index].id]);
  }

  store::MemoryHits hits(segment, session.tenure().slot);
  for (std::size_t index = 0; index < names.size(); ++index) {
    const store::Found& block = found[index];
    if (!block.state.has(BlockState::kResident) || store::has_expired(segment, block) ||
        !session.pins.covers(block.id) || segment.control.draining == block.id ||
        segment.has_grown()) {
      continue;
    }
    Pin pin = try_pin(session, block, Pin::Kind::kView);
    if (!pin.held()) continue;
    hits.count(block);
    views[index] = view_in_place(segment, std::move(pin), block.state);
  }
}

}  // namespace

[[gnu::flatten]] Glance glance_at(const Client& client, std::string_view name, bool final) {
  Session* session = Access::attachment_of(client).session_if_ready();
  if (session == nullptr) return {};
  const segment::Segment& segment = session->segment;
  if (segment.has_grown() && !segment.catch_up()) return {};
  const auto hit = [](View&& view) { return Glance{std::move(view)}; };
  return get_if_resident(*session, name, hit, [&]() -> Glance {
    if (!store::validate_name(name, "block")) return {};
    const store::Name key(name);
    if (const Id id = store::find_live(segment, key).id; id != kNil) {
      if (session->pins.covers(id) || !session->pins.cover(id)) return {};
      return get_if_resident(*session, name, hit, [] { return Glance(); });
    }
    if (segment.has_grown()) return {};
    if (final) store::count_miss(segment, session->tenure().slot, key);
    return {std::nullopt, true};
  });
}

std::vector<std::optional<View>> resident_views(const Client& client,
                                                std::span<const std::string_view> names) {
  std::vector<std::optional<View>> views(names.size());
  const auto session = Access::attachment_of(client).session();
  if (!session) return views;
  for (std::size_t first = 0; first < names.size(); first += kFetchedTogether) {
    const std::size_t count = std::min(kFetchedTogether, names.size() - first);
    view_together(**session, names.subspan(first, count), std::span(views).subspan(first));
  }
  return views;
}

}  // namespace spillway::detail
