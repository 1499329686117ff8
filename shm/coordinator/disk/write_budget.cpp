#include "shm/coordinator/disk/write_budget.hpp"

#include <algorithm>

#include "iouring/format/page.hpp"
#include "spillway/units.hpp"

namespace spillway::coordinator {
namespace {

using iouring::minus_or_zero;

// Repacking can always bring packs to 4/3 of their records. It moves two packs at a time, which
// makes 1.6, and the reserve and the catalog have the rest of twice the live bytes.
std::uint64_t budget_for(std::uint64_t live) { return live + live / 20 * 9 + 2 * kMiB; }

}  // namespace

void WriteBudget::update(const Usage& now) {
  const std::uint64_t pack = std::max(now.live / 16, kMiB);
  // After many removals it comes down only as space returns, so that writes go on meanwhile.
  const std::uint64_t returned = minus_or_zero(used_, now.used);
  budget_ = std::max(budget_for(now.live),
                     std::min(minus_or_zero(budget_, returned / 4), now.used + pack));
  used_ = now.used;
  round_is_unfinished_ = now.round_is_unfinished;
  spent_ = now.used + now.being_written + waiting_ > budget_for(now.live);

  const std::uint64_t taken = now.used + now.being_written;
  const bool at_rest =
      !now.space_is_returning && !now.round_is_unfinished && now.being_written == 0;
  room_to_repack_ = taken <= budget_ && !now.round_is_unfinished ? 2 * pack : 0;
  room_ = taken + waiting_ <= budget_ ? budget_ - taken : 0;  // Small writes starve no large one.
  // With nothing to wait for, work goes on a pack at a time: a block may be larger than the room,
  // or the disk may have failed to give space back.
  if (at_rest) room_to_repack_ = std::max(room_to_repack_, pack);
  if (at_rest && !now.wants_repacking) room_ = std::max({room_, waiting_, pack});
}

bool WriteBudget::admits(std::uint64_t bytes) {
  if (bytes > room_) {
    waiting_ += bytes;
    return false;
  }
  room_ -= bytes;
  return true;
}

}  // namespace spillway::coordinator
