#include "shm/store/disk/stalls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "shm/store/stash/closing.hpp"
#include "shm/store/statistics/holders.hpp"

namespace spillway::store {
namespace {

// A live worker lets go within microseconds, unless it is kept waiting for a processor.
constexpr std::chrono::milliseconds kBetweenLooks{50};

struct Grip {
  std::uint64_t tenure;
  bool is_of_lock;
  std::uint64_t version;  // Changes as it works.

  bool operator==(const Grip&) const = default;
};

std::vector<Grip> grips_of_workers(const Segment& segment) {
  std::vector<Grip> grips{
      {segment::holder_of(segment.control.lock), true, segment.control.journal.commits}};
  for_each_stash(segment.control.open_stashes, [&](std::size_t index) {
    if (const auto* bucket = bucket_latched_by(segment, index))
      grips.push_back({segment.control.stashes[index].owner, false, bucket->load()});
  });
  std::erase_if(grips, [&](const Grip& grip) {
    const auto holder = segment::Tenure::from_word(grip.tenure);
    return holder.slot < segment::kFirstWorkerSlot || !segment::is_alive(segment, holder);
  });
  return grips;
}

}  // namespace

std::vector<Id> latch_holders(const Segment& segment) {
  std::vector<Id> slots;
  for (const Grip& grip : grips_of_workers(segment)) {
    if (!grip.is_of_lock) slots.push_back(segment::Tenure::from_word(grip.tenure).slot);
  }
  return slots;
}

std::optional<std::string> describe_stall(const Segment& segment) {
  const std::vector<Grip> first = grips_of_workers(segment);
  if (first.empty()) return std::nullopt;
  std::this_thread::sleep_for(kBetweenLooks);
  const std::vector<Grip> second = grips_of_workers(segment);
  const auto still = std::ranges::find_first_of(first, second);
  if (still == first.end()) return std::nullopt;
  // The coordinator works around most latches, so something else may be amiss too.
  return fmt::format(
      "{}, which holds {} and stands still; if it is stopped, continue or kill it{}",
      describe_worker(segment, segment::Tenure::from_word(still->tenure).slot),
      still->is_of_lock ? "the store's lock" : "a name's latch",
      still->is_of_lock ? "" : ", and failing that check the coordinator and the disk");
}

}  // namespace spillway::store
