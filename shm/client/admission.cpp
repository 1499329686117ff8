#include "shm/client/admission.hpp"

#include <fmt/core.h>

#include "shm/store/directory.hpp"
#include "shm/store/eviction.hpp"
#include "shm/store/groups.hpp"

namespace spillway::detail {
namespace {

// A large request can lose its written victims to small ones for ever. After this many waits it
// makes other evictors queue behind it. The claim lapses unless renewed, so a kill cannot leave it.
class Precedence {
 public:
  static constexpr int kWaitsBeforeClaim = 3;

  explicit Precedence(const segment::Segment& segment, Pool pool)
      : until_(segment.pool(pool).precedence_until_ns), job_done_(segment.control.job_done) {}
  Precedence(const Precedence&) = delete;
  Precedence& operator=(const Precedence&) = delete;
  ~Precedence() {
    if (!ours_) return;
    until_ = 0;
    job_done_.notify();
  }

  bool is_anothers() const {
    if (ours_ || until_.load(std::memory_order_relaxed) == 0) return false;
    const std::int64_t left = until_ - now();
    return left > 0 && left <= kLease;  // Further off is another time namespace's clock.
  }
  void claim() {
    ours_ = true;
    renew();
  }
  void renew() {
    if (ours_) until_ = now() + kLease;
  }

 private:
  static constexpr std::int64_t kLease =
      std::chrono::nanoseconds(3 * segment::Deadline::kSlice).count();
  static std::int64_t now() {
    return std::chrono::nanoseconds(segment::Clock::now().time_since_epoch()).count();
  }

  std::atomic<std::int64_t>& until_;
  segment::Signal& job_done_;
  bool ours_ = false;
};

Status spill_failed(const segment::DiskStatistics& disk) {
  return {disk.last_write_code,
          "cannot spill blocks to make room: " + segment::load_text(disk.last_error)};
}

}  // namespace

Result<bool> make_room(SessionLock& locked, Pool pool, Id spared_group,
                       const Shortfall& shortfall) {
  const segment::DiskStatistics& disk = locked.control.statistics.disk;
  Precedence precedence(locked.segment, pool);
  int waits = 0;
  int waits_with_errors = 0;
  for (;;) {
    const std::optional<std::uint64_t> need = shortfall();
    if (need.value_or(0) == 0) return need.has_value();
    if (precedence.is_anothers()) {
      if (Status waited = locked.await_job(Wait::kDisk, [&] { return !precedence.is_anothers(); });
          !waited)
        return waited;
      continue;
    }

    const store::EvictionOutcome outcome = store::evict(locked, pool, *need, spared_group);
    if (outcome.wait_for == kNil) return outcome.done;
    // An old failure gets one more try. Other workers may requeue our victim before we see it fail.
    if ((outcome.write_failed && waits_with_errors > 0) || waits_with_errors > 2)
      return spill_failed(disk);

    if (++waits > Precedence::kWaitsBeforeClaim) precedence.claim();
    const std::uint64_t errors = disk.writes.errors;
    const Status waited = locked.await_job(Wait::kDisk, [&] {
      precedence.renew();
      return !store::still_busy(locked.segment, outcome.wait_for);
    });
    if (!waited) return waited;
    waits_with_errors = disk.writes.errors == errors ? 0 : waits_with_errors + 1;
  }
}

Status make_room_in_directory(SessionLock& locked, std::string_view group) {
  for (;;) {
    Status room = locked.reserve_rows(segment::Table::kBlocks);
    if (room) return room;
    if (!locked.control.discard_queue.empty()) {
      const Id first = locked.control.discard_queue.first;
      const Status waited = locked.await_job(Wait::kDisk, [&] {
        return locked.control.discard_queue.first != first || locked.control.blocks.available() > 0;
      });
      if (!waited) return waited;
    } else if (!store::drop_one_block(locked, store::spared_by(store::find_group(locked, group)))) {
      return room;
    }
  }
}

Status await_placement(SessionLock& locked, Id id, const std::atomic<bool>* cancelled) {
  const auto settled = [&] {
    return locked.entry(id).place != segment::Place::kAwaitingExtent ||
           (cancelled != nullptr && *cancelled);
  };
  while (!settled()) {  // What we saw without the lock may have been rolled back.
    if (Status waited = locked.await_job(Wait::kCompaction, settled); !waited) return waited;
  }
  return {};
}

std::string explain_full_pool(const store::Locked& locked, Pool pool, Id group) {
  const segment::PoolControl& books = locked.segment.pool(pool);
  const char* flag = pool == Pool::kOnHeap ? "--memory or --on-heap" : "--off-heap";
  const std::uint64_t own =
      group == kNil
          ? 0
          : locked.segment.groups[group].pools[static_cast<std::size_t>(pool)].lru.bytes.get();
  return fmt::format(
      "the {} pool of {} has {} free and {} evictable; tasks hold {}, the block's own "
      "group {}, and {} is pinned or being written; use a level with disk, free "
      "some of that, or raise {}",
      pool_name(pool), format_size(books.ledger.unified), format_size(books.ledger.free()),
      format_size(books.lru.bytes - own), format_size(books.ledger.execution), format_size(own),
      format_size(books.ledger.storage - books.lru.bytes), flag);
}

std::string explain_fragmentation(const store::Locked& locked, Pool pool, std::uint64_t reserved) {
  const segment::PoolControl& books = locked.segment.pool(pool);
  return fmt::format(
      "the {} pool has {} free, but the largest free range is {}, and {} is immovable "
      "under views, open writers and pages; release some of those",
      pool_name(pool), format_size(books.ledger.free() + reserved),
      format_size(books.last_defeat.largest_hole), format_size(books.last_defeat.immovable));
}

}  // namespace spillway::detail
