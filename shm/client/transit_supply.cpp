#include "shm/client/transit_supply.hpp"

#include <fmt/format.h>

#include <map>
#include <thread>

#include "shm/store/tables.hpp"
#include "shm/store/transit.hpp"

namespace spillway::detail {
namespace {

using segment::Clock;
using segment::Table;
using store::TransitStage;

constexpr std::size_t kCellsWhenCompeting = 8;
constexpr std::size_t kCellsKeptMoving = 4;
// A running worker fills or empties a cell in under a millisecond.
constexpr auto kStuckAfter = std::chrono::milliseconds(50);

std::span<const segment::TransitCell> transit_cells(const segment::Segment& segment) {
  return {segment.transit, segment.mapped_rows(Table::kTransit)};
}

bool is_with_its_worker(TransitStage stage) {
  return stage == TransitStage::kClaimed || stage == TransitStage::kDone;
}

// Tells the cells that change hands from those that do not.
class CellWatch {
 public:
  CellWatch(const segment::Segment& segment, bool reading)
      : segment_(segment),
        reading_(reading),
        reads_(segment, {store::Job::Kind::kRead}),
        writes_(segment, {store::Job::Kind::kWrite}) {}

  // Says whether any cell has come closer to being free.
  bool look() {
    const auto cells = transit_cells(segment_);
    const auto now = Clock::now();
    const bool reads_advanced = reads_.advanced();
    const bool writes_advanced = writes_.advanced();
    bool advanced = false;
    seen_.resize(cells.size(), {0, TransitStage::kFree, now});
    stuck_ = 0;
    for (std::size_t index = 0; index < cells.size(); ++index) {
      const Seen is{cells[index].turns, store::stage_of(cells[index]), now};
      Seen& was = seen_[index];
      if (is.turns != was.turns || is.stage != was.stage) {
        was = is;
        advanced = true;
      }
      if (is.stage == TransitStage::kFree) continue;
      const bool with_worker = is_with_its_worker(is.stage);
      const bool reads = cells[index].op == segment::TransitCell::Op::kRead;
      advanced = advanced || (!with_worker && (reads ? reads_advanced : writes_advanced));
      // One more cell would only queue behind those that wait for the disk in the same direction.
      if (now - was.since >= kStuckAfter && (with_worker || reads != reading_)) ++stuck_;
    }
    return advanced;
  }
  std::size_t cells() const { return seen_.size(); }
  bool too_few_move() const { return seen_.size() - stuck_ < kCellsKeptMoving && stuck_ > 0; }

 private:
  struct Seen {
    std::uint32_t turns;
    TransitStage stage;
    Clock::time_point since;
  };

  const segment::Segment& segment_;
  bool reading_;
  store::ProgressWatch reads_;
  store::ProgressWatch writes_;
  std::vector<Seen> seen_;
  std::size_t stuck_ = 0;
};

}  // namespace

Result<std::size_t> TransitSupply::first() {
  const segment::Segment& segment = session_.segment;
  // Or a long transfer would take back each cell before those who sleep could wake.
  if (segment.control.transit_wanted && segment.control.transit_wanted.exchange(false))
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  for (;;) {
    if (const auto cell = store::claim_transit(segment, session_.tenure().slot)) return *cell;
    if (!may_grow_at_once()) return await_cell();
    if (Status grown = grow(kCellsWhenCompeting); !grown) return grown;
  }
}

Result<std::optional<std::size_t>> TransitSupply::another(std::size_t held) {
  const segment::Segment& segment = session_.segment;
  while (!segment.control.transit_wanted) {
    const auto cells = transit_cells(segment);
    const auto free =
        static_cast<std::size_t>(std::ranges::count(cells, TransitStage::kFree, store::stage_of));
    if (free > 1) return store::claim_transit(segment, session_.tenure().slot);
    if (free + held == cells.size() || !may_grow_at_once()) break;
    if (Status grown = grow(kCellsWhenCompeting); !grown) return grown;
  }
  return std::optional<std::size_t>();
}

bool TransitSupply::may_grow_at_once() const {
  return refusal_.ok() && transit_cells(session_.segment).size() < kCellsWhenCompeting;
}

Status TransitSupply::grow(std::size_t wanted) {
  SessionLock lock(session_);
  if (Status locked = lock.lock(); !locked) return locked;
  if (session_.segment.rows(Table::kTransit) >= wanted) {
    lock.release();
    return session_.segment.catch_up();
  }
  refusal_ = store::grow(lock, Table::kTransit, session_.patience());
  return lock.held() ? Status() : refusal_;
}

Result<std::size_t> TransitSupply::await_cell() {
  const segment::Segment& segment = session_.segment;
  segment::Deadline deadline(session_.patience());
  CellWatch watch(segment, job_.kind == store::Job::Kind::kRead);
  Clock::time_point next_try;
  std::optional<std::size_t> cell;
  const auto claimed_or_stuck = [&] {
    (void)segment.catch_up();  // Without the new cells we wait for the old ones.
    if (!cell) cell = store::claim_transit(segment, session_.tenure().slot);
    if (cell) return true;
    segment.control.transit_wanted = true;
    if (watch.look()) deadline.restart();
    return watch.too_few_move() && Clock::now() >= next_try;
  };
  for (;;) {
    Status status = session_.await(segment.control.transit_changed, Wait::kDisk, deadline,
                                   claimed_or_stuck, [&] { return describe_holders(); });
    if (cell) {
      segment.control.transit_wanted = false;  // Others who wait will say so again.
      return *cell;
    }
    if (status) status = grow(watch.cells() + 1);
    if (!status) return status;
    next_try = Clock::now() + segment::Deadline::kSlice;
  }
}

std::string TransitSupply::describe_holders() const {
  constexpr std::size_t kMostNamed = 8;
  const segment::Segment& segment = session_.segment;
  std::map<std::int64_t, std::size_t> held_by_pid;
  for (const segment::TransitCell& cell : transit_cells(segment)) {
    const Id slot = store::holder_of(cell);
    if (slot != 0 && is_with_its_worker(store::stage_of(cell)))
      ++held_by_pid[segment.slots[slot].pid];
  }
  if (held_by_pid.empty() || !segment.file.is_locked(segment::kCoordinatorSlot))
    return store::ProgressWatch(segment, job_).describe();
  std::string holders;
  std::size_t named = 0;
  for (const auto& [pid, count] : held_by_pid) {
    if (named++ == kMostNamed) break;
    holders += fmt::format("{}{} held by pid {}", holders.empty() ? "" : ", ", count, pid);
  }
  return fmt::format(
      "one of the {} transit buffers, with {}{}; continue or kill those that are "
      "stopped{}{}",
      transit_cells(segment).size(), holders, named > kMostNamed ? " and more" : "",
      refusal_ ? "" : ". No more can be added: ", refusal_.message());
}

}  // namespace spillway::detail
