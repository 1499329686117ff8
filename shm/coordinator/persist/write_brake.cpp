#include "shm/coordinator/persist/write_brake.hpp"

#include <algorithm>

#include "spillway/units.hpp"

namespace spillway::coordinator {
namespace {

// Repacking can always bring packs to 4/3 of their records, which is below the mark. With the
// reserve that makes 1.6, and the catalog has the rest of twice the live bytes.
std::uint64_t usual_mark(std::uint64_t live) { return live + live / 20 * 9 + 2 * kMiB; }
std::uint64_t repacking_reserve(std::uint64_t live) { return std::max(live / 7, kMiB); }

std::uint64_t excess(std::uint64_t of, std::uint64_t over) { return of - std::min(of, over); }

}  // namespace

std::uint64_t WriteBrake::pack_size(std::uint64_t live) { return std::max(live / 16, kMiB); }

Ration WriteBrake::update(const Reading& now) {
  const std::uint64_t usual = usual_mark(now.live);
  const std::uint64_t step = pack_size(now.live);
  // After many removals the mark comes down only as space returns, so that writes go on meanwhile.
  const std::uint64_t returned = excess(used_, now.used);
  mark_ = std::max(usual, std::min(excess(mark_, returned / 4), now.used + step));
  used_ = now.used;
  tight_ = now.used + now.held + now.live / 10 > usual;

  const std::uint64_t taken = now.used + now.being_written;
  const std::uint64_t reserve = repacking_reserve(now.live);
  Ration ration{.writes = excess(mark_, taken),
                .repacking = excess(reserve, excess(taken, mark_)),
                .hurried = tight_};
  if (ration.writes < now.held) ration.writes = 0;  // Or small writes would starve a large one.
  if (ration.repacking < reserve / 2) ration.repacking = 0;

  // With nothing to wait for, one step is taken past the limit: a block may be larger than the
  // room, or the disk may have failed to give space back.
  if (now.space_is_returning || now.being_written != 0) return ration;
  ration.repacking = std::max(ration.repacking, step);
  if (!now.wants_repacking) ration.writes = std::max({ration.writes, now.held, step});
  return ration;
}

}  // namespace spillway::coordinator
