#include "shm/coordinator/compactor.hpp"

#include "shm/store/directory.hpp"
#include "shm/store/memory.hpp"
#include "shm/store/moves.hpp"

namespace spillway::coordinator {
namespace {

// Views and new blocks can spoil a plan while we copy, and busy workers could do so for ever.
constexpr int kMostPlans = 64;

class Placement {
 public:
  Placement(store::Lock& locked, const segment::Patience& patience)
      : locked_(locked),
        patience_(patience),
        id_(locked.control.placement_queue.first),
        pool_(locked.entry(id_).pool),
        charge_(locked.entry(id_).charged) {}

  Result<bool> run(bool restoring) {
    alloc::Fragmentation& defeat = locked_.segment.pool(pool_).last_defeat;
    for (int plans = 0; plans < kMostPlans && still_waiting() && locked_.reserve_extents();
         ++plans) {
      if (try_place(store::kNil)) return true;
      const alloc::ExtentAllocator extents = locked_.extents(pool_);
      const alloc::ArenaSurvey survey(extents, [&](store::Id id) { return movable(id); });
      defeat = survey.fragmentation();
      const auto plan = choose_plan(survey);
      if (!plan && (restoring || !locked_.control.read_queue.empty()))
        return !locked_.control.read_queue.empty();
      if (!plan) break;
      if (Status moved = carry_out(*plan); !moved) return moved;
    }
    if (still_waiting()) store::cancel_placement(locked_, id_);
    return true;
  }

 private:
  // Whenever we have unlocked, its worker may have given up.
  bool still_waiting() const {
    const store::BlockEntry& entry = locked_.entry(id_);
    return locked_.control.placement_queue.first == id_ && entry.pool == pool_ &&
           entry.charged == charge_;
  }
  bool growing() const { return locked_.entry(id_).extent != store::kNil; }
  bool movable(store::Id id) const {
    return (id == id_ && growing()) ||
           (store::can_move(locked_.segment, id) && locked_.entry(id).pool == pool_);
  }

  bool try_place(store::Id hole) { return store::retry_placement(locked_, id_, hole); }

  // A hole that fits is preferred to growth in place, as copying the block costs no more than the
  // writes that filled it.
  std::optional<alloc::CompactionPlan> choose_plan(const alloc::ArenaSurvey& survey) const {
    auto plan = survey.plan_hole(charge_);
    if (!growing() || (plan && plan->hole != store::kNil)) return plan;
    auto in_place = survey.plan_growth(locked_.entry(id_).extent, charge_);
    return in_place ? in_place : plan;
  }

  Status carry_out(const alloc::CompactionPlan& plan) {
    if (plan.hole != store::kNil && !growing()) {
      try_place(plan.hole);
      return {};
    }
    if (plan.hole != store::kNil) {
      store::begin_relocation(locked_, id_, plan.hole);
      return complete_move(locked_, patience_);
    }
    locked_.control.statistics.compactions.add();
    for (const alloc::Slide& slide : plan.slides) {
      if (!still_waiting() || !locked_.reserve_extents()) break;
      if (!movable(slide.owner) || !store::begin_slide(locked_, slide.owner, slide.upward))
        continue;
      if (Status moved = complete_move(locked_, patience_); !moved) return moved;
    }
    return {};
  }

  store::Lock& locked_;
  const segment::Patience& patience_;
  store::Id id_;
  Pool pool_;
  std::uint64_t charge_;
};

}  // namespace

Status complete_move(store::Lock& locked, const segment::Patience& patience) {
  if (locked.control.move.block == store::kNil) return {};
  locked.release();
  store::copy_moving_block(locked.segment);
  if (Status acquired = locked.acquire(patience); !acquired) return acquired;
  if (Status room = locked.reserve_extents(); !room) return room;
  store::finish_move(locked);
  return {};
}

Result<bool> place_next(store::Lock& locked, const segment::Patience& patience, bool restoring) {
  if (locked.control.placement_queue.empty()) return false;
  return Placement(locked, patience).run(restoring);
}

}  // namespace spillway::coordinator
