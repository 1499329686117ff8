#include <algorithm>

#include "shm/store/directory/directory.hpp"
#include "shm/store/internal/audit_totals.hpp"
#include "shm/store/persist/shards.hpp"
#include "shm/store/stash/closing.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::store {
namespace {

std::size_t index(Pool pool) { return static_cast<std::size_t>(pool); }

template <typename Tally>
Tally& at(std::deque<Tally>& tallies, Id id) {
  if (id >= tallies.size()) tallies.resize(id + 1);
  return tallies[id];
}

}  // namespace

void TotalsAudit::count_row(Id id) {
  const BlockEntry& entry = segment_.entries[id];
  const Condition condition = entry.condition;
  const alloc::Extent& extent = segment_.keys[id].extent;
  const std::uint64_t charge = charge_of(segment_, id, condition);
  PoolCounts& pool = pools_[index(entry.pool)];
  rows_in_use_ += id >= segment::kFirstBlockRow ? 1 : 0;
  deferred_bytes_ += is_deferred(condition) ? extent.size() : 0;
  outgoing_bytes_ += is_outgoing(condition) ? extent.size() : 0;
  pool.storage += charge;
  watched_ += is_watched(condition) ? 1 : 0;
  if (is_unsealed(condition)) at(slots_, entry.writer).unsealed += charge;
  if (condition.phase == Phase::kPage) at(paged_, entry.task)[index(entry.pool)] += extent.size();
  spares_ += condition == kSpare ? 1 : 0;
  if (keeps_name(condition)) tail_rows_ += tail_rows_for(state_of(segment_, id).name_length());
  if (!is_named(condition)) return;

  ++named_;
  GroupCounts& group = at(groups_, group_of(segment_, id));
  ++(condition.phase == Phase::kSealed ? group.sealed : group.drafts);
  if (is_on_disk(condition)) group.disk_bytes += extent.length();
  if (segment_.shape.persistent != 0 && condition.phase == Phase::kSealed && is_lasting(entry)) {
    ++lasting_blocks_;
    lasting_bytes_ += lasting_bytes_of(segment_, id);
  }
  if (!is_cached(condition)) return;
  for (CacheCounts* cached : {&group.cached[index(entry.pool)], &pool.cached}) {
    cached->bytes += charge;
    cached->parked_bytes += condition.parked() ? charge : 0;
    cached->parked += condition.parked() ? 1 : 0;
    ++(traits(entry.level).disk ? cached->spillable : cached->droppable);
  }
}

void TotalsAudit::check_group(Id id) {
  const segment::Group& group = segment_.groups[id];
  const GroupCounts& tally = at(groups_, id);
  groups_in_use_ += id == segment::kUngrouped || tally.drafts + tally.sealed != 0 ||
                    group.expected_blocks != 0 || group.lease_ends != 0 ||
                    stashes_with(segment_, id) != 0;
  const std::uint64_t soonest_lease = control_.expiry.soonest_lease;
  require(group.lease_ends == 0 || (soonest_lease != 0 && soonest_lease <= group.lease_ends),
          "the lease of group {} would be overlooked", id);
  require(group.drafts == tally.drafts && group.sealed_blocks == tally.sealed &&
              group.disk_bytes == tally.disk_bytes &&
              recorded(group.cached[0]) == tally.cached[0] &&
              recorded(group.cached[1]) == tally.cached[1],
          "the totals of group {} do not match its blocks", id);
}

void TotalsAudit::check_the_rest() {
  expect("entries in use", control_.blocks.used, rows_in_use_ + segment::kFirstBlockRow - 1);
  expect("names in the directory", linked_, named_);
  std::uint64_t sealed = 0;
  for (const GroupCounts& group : groups_) sealed += group.sealed;
  expect("sealed blocks", control_.sealed_blocks, sealed);
  expect("rows of long names", control_.name_tails.used, tail_rows_);
  expect("watched blocks", control_.watched_count, watched_);
  expect("deferred staged bytes", control_.staging.deferred_bytes, deferred_bytes_);
  expect("outgoing staged bytes", control_.staging.outgoing_bytes, outgoing_bytes_);
  expect("lasting blocks", control_.saving.lasting_blocks, lasting_blocks_);
  expect("lasting bytes", control_.saving.lasting_bytes, lasting_bytes_);
  check_workers();
  check_stashes();
  for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) check_ledger(pool);
  expect("groups", control_.groups.used, groups_in_use_);
}

void TotalsAudit::count_task(Id id, SlotCounts& slot) {
  ++slot.tasks;
  for (std::size_t pool = 0; pool < pools_.size(); ++pool) {
    const auto& share = segment_.tasks[id].pools[pool];
    require(share.paged == at(paged_, id)[pool] && share.paged <= share.held &&
                (share.active || share.charged() == 0),
            "task {} does not hold what its pages add up to", id);
    slot.execution += share.charged();
    pools_[pool].execution += share.charged();
    pools_[pool].paged += share.paged;
    pools_[pool].active_tasks += share.active ? 1 : 0;
  }
}

void TotalsAudit::check_workers() {
  std::uint64_t tasks = 0;
  for (Id id = segment::kFirstWorkerSlot; id < control_.slot_limit; ++id) {
    const segment::Slot& slot = segment_.slots[id];
    SlotCounts& tally = at(slots_, id);
    for (Id task = slot.tasks.first; task != kNil; task = segment_.tasks[task].in_slot.next) {
      if (!require(task <= control_.tasks.high_water && tally.tasks < control_.tasks.high_water,
                   "the chain of tasks breaks at {}", task)) {
        break;
      }
      count_task(task, tally);
    }
    tasks += tally.tasks;
    require(slot.unsealed_bytes == tally.unsealed && slot.execution_bytes == tally.execution &&
                slot.task_count == tally.tasks,
            "the totals of slot {} do not match its drafts and tasks", id);
    require(
        slot.state != segment::SlotState::kVacant || (slot.drafts.empty() && slot.tasks.empty()),
        "slot {} is vacant but holds memory", id);
  }
  expect("tasks", control_.tasks.used, tasks);
}

void TotalsAudit::check_stashes() {
  std::uint64_t spares = 0;
  for (std::size_t at = 0; at < segment::kMaxStashes; ++at) {
    segment::Stash& stash = segment_.control.stashes[at];
    const auto held =
        std::ranges::count_if(stash.spares, [](const auto& word) { return word != 0; });
    const bool is_open = (control_.open_stashes >> at & 1U) != 0;
    require(is_open ? stash.credit <= stash.unspent()
                    : held == 0 && stash.unspent() == 0 &&
                          std::ranges::count(stash.groups, kNil, &segment::GroupTallies::group) ==
                              std::ssize(stash.groups),
            "stash {} has what it was never given", at);
    spares += held;
    pools_[index(stash.pool) % pools_.size()].storage += stash.unspent();
  }
  expect("spares", spares, spares_);
}

void TotalsAudit::check_ledger(Pool which) {
  const segment::PoolControl& pool = segment_.pool(which);
  const PoolCounts& tally = pools_[index(which)];
  const std::string name = which == Pool::kOnHeap ? "on-heap " : "off-heap ";
  expect(name + "storage bytes", pool.ledger.storage, tally.storage);
  expect(name + "execution bytes", pool.ledger.execution, tally.execution);
  expect(name + "bytes of pages", pool.paged, tally.paged);
  expect(name + "active tasks", pool.ledger.active_tasks, tally.active_tasks);
  require(recorded(pool.cached) == tally.cached,
          "the cache totals of pool {} do not match its blocks", index(which));
  require(tally.storage + tally.execution <= pool.ledger.unified, "a pool of {} bytes is overdrawn",
          pool.ledger.unified);
}

}  // namespace spillway::store
