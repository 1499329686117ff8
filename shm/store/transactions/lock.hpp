#pragma once

#include <cstdint>
#include <vector>

#include "shm/segment/layout/handover.hpp"
#include "shm/segment/word_lock.hpp"
#include "shm/store/rows/bucket.hpp"
#include "shm/store/rows/extents.hpp"

namespace spillway::store {

using alloc::Id;
using alloc::kNil;
using segment::BlockEntry;
using segment::Condition;
using segment::Copy;
using segment::Phase;
using segment::Place;
using segment::Segment;
using segment::Table;

// Proof that the store's lock is held. A function that takes a Locked cannot unlock, so what its
// caller has read stays true; one that takes a Lock may. Either leaves no transaction open.
class Locked {
 public:
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

  // Waking is a system call, so it waits for release().
  void wake_coordinator() { wake_ |= kCoordinator; }
  void wake_memory_waiters() { wake_ |= kMemory; }
  void wake_job_waiters() { wake_ |= kJobs; }
  void wake_name_waiters(std::uint32_t hash) {
    woken_names_ |= std::uint64_t{1} << name_signal_index(hash);
  }
  static std::size_t name_signal_index(std::uint32_t hash) { return hash >> 26U; }

  // What this hold puts in the buckets that it latches.
  std::uint8_t latch() {
    wake_ |= kLatched;
    return Bucket::latch_of_lock_hold(control.latching_holds.load(std::memory_order_relaxed));
  }

  Id own_slot() const { return self_.slot; }
  segment::Tenure tenure() const { return self_; }
  BlockEntry& entry(Id id) const { return segment.entries[id]; }
  alloc::Column<alloc::ListLinks> queue_links() const {
    return {segment.entries, segment.entries->in_queue};
  }
  alloc::Column<alloc::ListLinks> list_links() const {
    return {segment.entries, segment.entries->in_list};
  }
  Extents extents(Pool pool) const { return {segment, segment.pool(pool).arena}; }
  Extents staged_extents() const { return {segment, control.staging.arena}; }

  const Segment& segment;
  segment::Control& control;
  std::vector<Eviction>* evictions = nullptr;  // If set, receives those made under this lock.

 private:
  friend class Lock;
  friend struct TransactionOf;  // Defined where only this folder can see it.

  static constexpr std::uint8_t kCoordinator = 1;
  static constexpr std::uint8_t kMemory = 2;
  static constexpr std::uint8_t kJobs = 4;
  static constexpr std::uint8_t kLatched = 8;

  Locked(const Segment& store, segment::Tenure self)
      : segment(store), control(store.control), txn_(store.control.journal), self_(self) {}
  ~Locked() = default;
  void roll_back();

  alloc::Transaction txn_;
  segment::Tenure self_;
  std::uint64_t woken_names_ = 0;
  std::uint8_t wake_ = 0;
};

// The store's lock, as one thread takes and releases it.
class Lock : public Locked {
 public:
  Lock(const Segment& store, segment::Tenure self) : Locked(store, self) {}
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() {
    if (held_) release();
  }

  // Repairs what a dead holder left, and does what destructors left, before it returns. A worker
  // is refused with kNoStore while the store is being stopped, as no save would have its change.
  Status acquire(const segment::WaitLimit& wait_limit) {
    if (segment.stopped() || !segment::try_lock_word(control.lock, self_))
      return acquire_slowly(wait_limit);
    return enter();
  }
  // For destructors: gives up within a millisecond or so.
  bool try_acquire() { return acquire({.timeout = Timeout::zero()}).ok(); }
  void release(segment::Next next = segment::Next::kAnyone);
  bool held() const { return held_; }

  // For a long job, between its transactions. A unit of work is about the change of one block, and
  // after so many it lets others in. After a failure the lock is not held.
  static constexpr std::uint32_t kWorkPerLockHold = 256;
  Status pace(const segment::WaitLimit& wait_limit, std::uint32_t work = 1) {
    return (work_ += work) < kWorkPerLockHold ? Status() : let_others_in(wait_limit);
  }
  [[gnu::noinline]] Status let_others_in(const segment::WaitLimit& wait_limit);

 private:
  Status enter() {
    segment::after_taking_the_lock();
    held_ = true;
    work_ = 0;
    if (control.needs_cleanup.load(std::memory_order_relaxed) || segment.has_grown() ||
        segment.preamble.stop_requested.load(std::memory_order_relaxed) != 0) {
      return catch_up();
    }
    return {};
  }
  [[gnu::noinline]] Status acquire_slowly(const segment::WaitLimit& wait_limit);
  [[gnu::noinline]] Status catch_up();
  bool is_too_late();

  std::uint32_t work_ = 0;
  bool held_ = false;
};

// Asks the lock's next holder to act on what a destructor has flagged.
void request_cleanup(const Segment& segment);
void wake_all_workers(const Segment& segment);

}  // namespace spillway::store
