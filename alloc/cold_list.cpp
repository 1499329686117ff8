#include "alloc/cold_list.hpp"

#include <algorithm>
#include <boost/sort/pdqsort/pdqsort.hpp>

namespace spillway::alloc {
namespace {

struct Use {
  std::uint64_t stamp;
  Id id;

  bool operator<(const Use& other) const { return stamp < other.stamp; }
};

// A stamp below which about `wanted` blocks lie. A bad guess costs only time.
std::uint64_t guess_horizon(UseColumns columns, Id rows, Filter filter, std::size_t wanted) {
  constexpr std::uint64_t kSamples = 4096;
  if (rows <= 2 * wanted) return ColdBlocks::kAll;
  std::vector<std::uint64_t> stamps;
  for (std::uint64_t i = 0; i < kSamples; ++i) {
    // Multiples of the golden ratio are spread evenly, and in step with no pattern of puts.
    const auto id = static_cast<Id>((i * 0x9e3779b9U & 0xffffffffU) * rows >> 32U);
    if (filter.admits(columns.eviction_flags[id])) stamps.push_back(columns.stamp(id));
  }
  const std::size_t rank = wanted * kSamples / rows + 2;
  if (rank >= stamps.size()) return ColdBlocks::kAll;
  std::ranges::nth_element(stamps, stamps.begin() + static_cast<std::ptrdiff_t>(rank));
  return stamps[rank];
}

// Returns the new horizon.
std::uint64_t keep_coldest(std::vector<Use>& uses, std::size_t count) {
  std::nth_element(uses.begin(), uses.begin() + static_cast<std::ptrdiff_t>(count - 1), uses.end());
  uses.resize(count);
  return uses.back().stamp;
}

ColdBlocks in_order(std::vector<Use>& uses, std::uint64_t horizon) {
  boost::sort::pdqsort_branchless(uses.begin(), uses.end());
  ColdBlocks cold{.ids = std::vector<Id>(uses.size()), .horizon = horizon};
  std::ranges::transform(uses, cold.ids.begin(), &Use::id);
  if (!uses.empty()) cold.last_stamp = uses.back().stamp;
  return cold;
}

}  // namespace

ColdBlocks select_coldest(UseColumns columns, Id rows, Filter filter, std::size_t wanted) {
  std::uint64_t horizon = guess_horizon(columns, rows, filter, wanted);
  std::vector<Use> uses;
  uses.reserve(std::min<std::size_t>(rows, 2 * wanted));
  const std::uint32_t first_flag = filter.flags & -filter.flags;
  for (Id id = 1; id < rows; ++id) {
    // One branch, seldom taken: either test alone could go each way at random.
    const std::uint64_t stamp = columns.stamp(id);
    const std::uint64_t unless_flagged =
        std::uint64_t{columns.eviction_flags[id] & first_flag} - first_flag;
    if ((stamp | unless_flagged) > horizon || !filter.admits(columns.eviction_flags[id])) continue;
    uses.push_back({stamp, id});
    if (uses.size() == 2 * wanted) horizon = keep_coldest(uses, wanted);
  }
  if (uses.size() > wanted) horizon = keep_coldest(uses, wanted);
  return in_order(uses, horizon);
}

std::optional<ColdBlocks> ColdList::select_again(const Newcomers& newcomers, UseColumns columns,
                                                 std::uint64_t count) const {
  // Those that the head has passed may only have been used since.
  const std::uint32_t first = std::min<std::uint32_t>(head, kRoomForReturns);
  if (count > Newcomers::kKept || end - first > Newcomers::kKept) return std::nullopt;
  std::vector<Use> uses;
  uses.reserve(count);
  const auto consider = [&](Id id) {
    if (filter().admits(columns.eviction_flags[id])) uses.push_back({columns.stamp(id), id});
  };
  for (std::uint32_t at = first; at < end; ++at) consider(ids[at]);
  const std::uint64_t unseen = std::min(newcomers.count - newcomers_seen, Newcomers::kKept);
  for (std::uint64_t at = newcomers.count - unseen; at < newcomers.count; ++at)
    consider(newcomers.latest[at % Newcomers::kKept]);
  std::ranges::sort(uses, {}, &Use::id);
  uses.erase(std::ranges::unique(uses, {}, &Use::id).begin(), uses.end());
  if (uses.size() != count) return std::nullopt;
  return in_order(uses, ColdBlocks::kAll);
}

void ColdList::fill(Filter of, const ColdBlocks& cold, std::uint64_t now,
                    std::uint64_t returns_so_far) {
  const auto count = static_cast<std::uint32_t>(cold.ids.size());
  for (std::uint32_t i = 0; i < count; ++i) ids[kRoomForReturns + i] = cold.ids[i];
  flags = of.flags;
  exempt = of.exempt;
  // A reader may have taken a stamp before `now`, and store it only after its row was read.
  horizon = std::min(cold.last_stamp, now);
  returns_seen = returns_so_far;
  head = kRoomForReturns;
  end = kRoomForReturns + count;
  // A few blocks are listed again in less time than it takes to ask for that.
  constexpr std::uint32_t kFew = 512;
  rebuild_at = count > kFew ? kRoomForReturns + count / 2 : end.get();
  rebuild_wanted = false;
  dealt_to = 0;
  passing_group = kNil;
}

void ColdList::take_in(const Returns& returns, UseColumns columns) {
  bool whole = returns.count - returns_seen <= Returns::kKept;
  int steps_left = 4096;
  if (returns.count != returns_seen) dealt_to = 0;
  for (std::uint64_t at = returns_seen; whole && at < returns.count; ++at) {
    const Id id = returns.latest[at % Returns::kKept];
    whole = !still_cold(columns, id) || insert(columns, id, steps_left);
  }
  returns_seen = returns.count.get();
  if (whole) return;
  end = head.get();
  horizon = 0;
}

bool ColdList::insert(UseColumns columns, Id id, int& steps_left) {
  const std::uint64_t stamp = columns.stamp(id);
  passing_group = kNil;
  std::uint32_t place = head;
  for (; place < end; ++place) {
    const Id other = ids[place];
    if (other == id) return true;
    // One that is no candidate now keeps its place too, as it may return to it.
    if (columns.stamp(other) > stamp && columns.stamp(other) <= horizon) break;
    if (--steps_left == 0) return false;
  }
  if (head == 0) return false;
  for (std::uint32_t at = head; at < place; ++at) ids[at - 1] = ids[at].get();
  ids[place - 1] = id;
  head = head - 1;
  return true;
}

}  // namespace spillway::alloc
