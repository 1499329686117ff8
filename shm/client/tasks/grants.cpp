// A task's requests for execution memory, and their waits for other tasks.
#include <fmt/format.h>

#include "shm/client/session/admission.hpp"
#include "shm/client/session/explanations.hpp"
#include "shm/client/tasks/task_state.hpp"
#include "shm/store/tasks/tasks.hpp"

namespace spillway::detail {

// One request's wait. The task's row shows it meanwhile, so that others can tell a deadlock.
class TaskState::MemoryWait {
 public:
  // `minimum` is 0 for a request under Spark's rules.
  MemoryWait(TaskState& task, const ExecutionOptions& options, std::uint64_t minimum = 0)
      : task_(task),
        session_(task.session()),
        pool_(task.pool_for(options.pool)),
        minimum_(minimum),
        deadline_(session_.wait_limit(options.wait.value_or(session_.options.timeout))) {}
  MemoryWait(const MemoryWait&) = delete;
  MemoryWait& operator=(const MemoryWait&) = delete;
  ~MemoryWait() { hide(); }

  // Shows that the task lacks so many bytes, and unlocks.
  void begin(SessionLock& locked, std::uint64_t missing) {
    share().awaits_minimum = minimum_ != 0;
    share().awaited = missing;
    is_shown_ = true;
    token_ = changed().arm();
    locked.release();
  }
  // Before a grant, or the task would seem to wait with what it has just got.
  void hide() {
    if (!std::exchange(is_shown_, false) || task_.inherited()) return;
    const std::lock_guard guard(task_.mutex_);
    if (!task_.ended_) share().awaited = 0;
  }

  bool more_is_coming() const { return others_spill() && !deadline_.passed(); }

  // Returns when it is worth looking again.
  Status sleep(bool expects_more) {
    // Once a slice, as each answer wakes us, even one that frees nothing.
    const auto now = segment::Clock::now();
    if (!expects_more && (!asked_at_ || now - *asked_at_ >= segment::Deadline::kSlice) &&
        store::ask_others_to_spill(session_.segment, task_.id_, pool_)) {
      asked_at_ = now;
    }
    if (!expects_more && deadline_.passed()) return deadline_.timed_out(what());
    // Also looks again after a slice: an unpinned block can be evicted, and tells nobody.
    const auto look_again = now + segment::Deadline::kSlice;
    Status waited = session_.await(
        changed(), Wait::kMemory, deadline_,
        [&] {
          return segment::Signal::notified_between(token_, changed().token()) ||
                 segment::Clock::now() >= look_again || (expects_more && !others_spill());
        },
        [&] { return what(); });
    if (!waited && !(expects_more && waited.code() == Code::kTimedOut)) return waited;
    return deadline_.interrupted() ? segment::Deadline::interruption() : Status();
  }

 private:
  segment::TaskEntry::InPool& share() const {
    return store::share_of(session_.segment, task_.id_, pool_);
  }
  segment::Signal& changed() const { return session_.segment.control.memory_changed; }
  bool others_spill() const {
    return asked_at_ && store::is_spill_under_way(session_.segment, task_.id_, pool_);
  }
  std::string what() const {
    return fmt::format(
        "{} of {} execution memory: {}; end some tasks or views, have consumers spill for other "
        "tasks, or wait longer",
        minimum_ != 0 ? "a minimum of " + format_size(minimum_) : "a fair share", pool_name(pool_),
        explain_to_task(session_.segment, task_.id_, pool_));
  }

  TaskState& task_;
  Session& session_;
  Pool pool_;
  std::uint64_t minimum_;
  segment::Deadline deadline_;
  std::optional<segment::Clock::time_point> asked_at_;
  std::uint32_t token_ = 0;
  bool is_shown_ = false;
};

namespace {

Status minimum_exceeds_pool(const alloc::Ledger& ledger, Pool pool, std::uint64_t minimum) {
  const std::uint64_t limit = ledger.execution_limit();
  return {Code::kNoMemory,
          fmt::format("no task can have a minimum of {}: the {} pool has {}, and blocks keep {} of "
                      "that in the storage region; require less, {}",
                      format_size(minimum), pool_name(pool), format_size(ledger.unified),
                      format_size(ledger.unified - limit),
                      minimum > ledger.unified ? "or enlarge the pool"
                                               : "remove blocks, or lower --storage-fraction")};
}

Status waiting_would_deadlock(Pool pool, std::uint64_t minimum, std::uint64_t charged) {
  return {Code::kNoMemory,
          fmt::format("waiting for a minimum of {} in the {} pool would deadlock, as other tasks "
                      "wait for the {} that this one has; free that, require 0, and ask again",
                      format_size(minimum), pool_name(pool), format_size(charged))};
}

}  // namespace

// As in Spark, a shortfall that cannot be evicted is no error: the grant is just smaller.
Status TaskState::evict_for(SessionLock& locked, std::uint64_t size, Pool pool, PageRequest* page) {
  const alloc::Ledger& ledger = locked.segment.pool(pool).ledger;
  const auto& share = store::share_of(locked.segment, id_, pool);
  const Result<Room> room = make_room(
      locked, {pool, kNil, page != nullptr ? page->charge : 0},
      [&] { return ended_ ? 0 : ledger.execution_shortfall(share.beyond_minimum(size)); });
  if (page != nullptr) page->obstructed = room && *room == Room::kObstructed;
  return room ? usable() : room.status();
}

Result<std::uint64_t> TaskState::reserve_up_to(std::uint64_t size, const ExecutionOptions& options,
                                               PageRequest* page) {
  if (size == 0)
    return Status(Code::kInvalidArgument, "a request for execution memory must be above 0 bytes");
  const Pool pool = pool_for(options.pool);
  const alloc::Ledger& ledger = session_->segment.pool(pool).ledger;
  const auto& share = store::share_of(session_->segment, id_, pool);
  SessionLock locked(*session_);
  for (MemoryWait wait(*this, options);;) {
    // Those that we asked give back piece by piece, and a grant of the first would be short.
    const bool more_is_coming = wait.more_is_coming();
    if (Status status = lock(locked); !status) return status;
    wait.hide();
    store::activate(locked, id_, pool);
    if (Status evicted = evict_for(locked, size, pool, page); !evicted) return evicted;
    store::activate(locked, id_, pool);  // Another thread may have released it meanwhile.
    const std::uint64_t wanted = share.beyond_minimum(size);
    if (!more_is_coming || wanted <= ledger.free()) {
      if (const auto grant = store::grant_execution(locked, id_, pool, size)) return *grant;
    }
    const std::uint64_t floor = std::max(ledger.execution_floor(), share.charged());
    wait.begin(locked, std::min(wanted, floor - share.charged()));
    if (Status slept = wait.sleep(more_is_coming); !slept) return slept;
  }
}

Result<std::uint64_t> TaskState::share_in(Pool pool) {
  SessionLock locked(*session_);
  if (Status status = lock(locked); !status) return status;
  return store::fair_share(locked, id_, pool);
}

Status TaskState::await_minimum(std::uint64_t minimum, const ExecutionOptions& options) {
  const Pool pool = pool_for(options.pool);
  const alloc::Ledger& ledger = session_->segment.pool(pool).ledger;
  const auto& share = store::share_of(session_->segment, id_, pool);
  const auto missing = [&] { return minimum - std::min(minimum, share.charged()); };
  // No block goes for a request that must wait all the same.
  const auto shortfall = [&] {
    const bool would_do = !ended_ && minimum <= ledger.unified &&
                          ledger.execution + missing() <= ledger.execution_limit();
    return would_do ? ledger.execution_shortfall(missing()) : 0;
  };
  SessionLock locked(*session_);
  MemoryWait wait(*this, options, minimum);
  for (bool has_trimmed = false;;) {
    if (Status status = lock(locked); !status) return status;
    wait.hide();
    if (const auto room = make_room(locked, {pool, kNil, 0}, shortfall); !room)
      return room.status();
    if (Status status = usable(); !status) return status;
    if (missing() != 0 && minimum > ledger.execution_limit())
      return minimum_exceeds_pool(ledger, pool, minimum);
    store::activate(locked, id_, pool);
    if (store::try_set_minimum(locked, id_, pool, minimum)) return {};

    if (!std::exchange(has_trimmed, true)) {  // What its heaps keep for reuse may hold others up.
      locked.release();
      trim_heaps();
      continue;
    }
    wait.begin(locked, missing());
    if (store::must_break_deadlock(session_->segment, id_, pool))
      return waiting_would_deadlock(pool, minimum, share.charged());
    if (Status slept = wait.sleep(false); !slept) return slept;
  }
}

Status TaskState::require(std::uint64_t minimum, const ExecutionOptions& options) {
  Status status = await_minimum(minimum, options);
  if (!status) release_soon(0, pool_for(options.pool));  // With nothing, it is active no more.
  return status;
}

}  // namespace spillway::detail
