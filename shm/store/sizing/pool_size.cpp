#include "shm/store/sizing/pool_size.hpp"

#include "shm/segment/layout/words.hpp"
#include "shm/store/internal/transaction.hpp"

namespace spillway::store {
namespace {

void set_size_or_charges(Locked& locked, Pool pool, std::uint64_t size) {
  const alloc::Ledger& ledger = locked.segment.pool(pool).ledger;
  const std::uint64_t unified = std::max(size, ledger.storage + ledger.execution);
  if (unified == ledger.unified) return;
  set_unified(locked, pool, alloc::pool_of(unified, locked.segment.shape.sizes.storage_fraction));
}

}  // namespace

void set_unified(Locked& locked, Pool pool, const alloc::PoolSize& size) {
  alloc::Ledger& ledger = locked.segment.pool(pool).ledger;
  if (size.unified > ledger.unified) locked.wake_memory_waiters();
  txn(locked).set(ledger.unified, size.unified);
  txn(locked).set(ledger.storage_region, size.storage_region);
  locked.extents(pool).set_zone(txn(locked), segment::bottom_row(pool), segment::top_row(pool),
                                alloc::zone_for(size.unified));
  locked.control.stash_sizes[static_cast<std::size_t>(pool)] =
      static_cast<std::uint32_t>(std::min(size.unified / 256, kMiB));
}

void approach_size(Locked& locked, Pool pool, std::uint64_t size) {
  set_size_or_charges(locked, pool, size);
  if (txn(locked).open()) txn(locked).commit();
}

std::uint64_t ask_to_resize(Locked& locked, const ResizeRequest& request) {
  segment::Resizing& resizing = locked.control.resizing;
  for (std::size_t pool = 0; pool < request.pools.size(); ++pool)
    txn(locked).set(resizing.pools[pool], request.pools[pool]);
  txn(locked).set(resizing.spill_limit, request.spill_limit);
  txn(locked).set(resizing.evict_when_full, request.evict_when_full);
  txn(locked).add(resizing.asked, 1);
  txn(locked).commit();
  locked.wake_coordinator();
  return resizing.asked;
}

std::optional<ResizeRequest> unanswered_request(const Locked& locked) {
  const segment::Resizing& resizing = locked.control.resizing;
  if (resizing.asked == resizing.answered) return std::nullopt;
  return ResizeRequest{
      {resizing.pools[0], resizing.pools[1]}, resizing.spill_limit, resizing.evict_when_full};
}

void answer_request(Locked& locked, const Status& outcome) {
  segment::Resizing& resizing = locked.control.resizing;
  for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
    const std::uint64_t size = resizing.pools[static_cast<std::size_t>(pool)];
    if (!outcome || size == segment::Resizing::kUnchanged) continue;
    txn(locked).set(locked.segment.pool(pool).given, size);
    if (size != alloc::kSelfSizing) set_size_or_charges(locked, pool, size);
  }
  segment::store_text(resizing.refusal, outcome.message());
  txn(locked).set(resizing.outcome, outcome.code());
  txn(locked).set(resizing.answered, resizing.asked);
  txn(locked).commit();
  locked.wake_job_waiters();
}

}  // namespace spillway::store
