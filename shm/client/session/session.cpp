#include "shm/client/session/session.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "shm/client/fork/child_sessions.hpp"
#include "shm/client/session/failures.hpp"
#include "shm/store/blocks/blocks.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/transactions/reaper.hpp"

namespace spillway::detail {
namespace {

using segment::SlotLock;
using segment::SlotState;

Result<std::optional<SlotLock>> take_any_slot(const segment::Segment& segment, bool vacant) {
  for (Id id = segment::kFirstWorkerSlot; id < segment.layout.slot_count; ++id) {
    if ((segment.slots[id].state == SlotState::kVacant) != vacant || segment.file.is_locked(id))
      continue;
    auto slot_lock = SlotLock::try_take(segment, id);
    if (!slot_lock || slot_lock->has_value()) return slot_lock;
  }
  return std::optional<SlotLock>();
}

bool any_slot_is_changing_hands(const segment::Segment& segment) {
  return std::any_of(segment.slots + segment::kFirstWorkerSlot,
                     segment.slots + segment.layout.slot_count,
                     [](const segment::Slot& slot) { return slot.state != SlotState::kOccupied; });
}

// A vacant slot if there is one, as a dead worker's has to be cleared first.
Result<SlotLock> take_slot(const segment::Segment& segment, Timeout timeout) {
  const segment::Deadline deadline({timeout});
  // The extra looks cover a reaper that has a slot's lock and has not yet said so.
  for (int looks = 0; looks < 3 || (any_slot_is_changing_hands(segment) && !deadline.passed());
       ++looks) {
    for (const bool vacant : {true, false}) {
      auto slot_lock = take_any_slot(segment, vacant);
      if (!slot_lock) return slot_lock.status();
      if (slot_lock->has_value()) return std::move(**slot_lock);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return Status(Code::kNoSpace,
                fmt::format("store {} has its limit of {} workers attached; share one "
                            "client per process, or raise --max-workers",
                            segment.file.name().text(), segment.shape.max_workers));
}

}  // namespace

Session::Session(std::shared_ptr<segment::Segment> mapped, SlotLock slot_lock,
                 SharedOptions settings)
    : segment(*mapped),
      slot(segment.slots[slot_lock.tenure().slot]),
      pins(segment, slot_lock.tenure().slot),
      options(*settings),
      shared_segment_(std::move(mapped)),
      shared_options_(std::move(settings)),
      slot_lock_(std::move(slot_lock)) {}

Result<Session*> Session::open(std::shared_ptr<segment::Segment> mapped, AttachOptions options) {
  const auto shared = std::make_shared<const AttachOptions>(std::move(options));
  return open(std::move(mapped), shared,
              {shared->timeout, shared->interrupted ? &shared->interrupted : nullptr});
}

Result<Session*> Session::open(std::shared_ptr<segment::Segment> mapped, SharedOptions options,
                               const segment::WaitLimit& wait_limit) {
  auto slot_lock = take_slot(*mapped, wait_limit.timeout);
  if (!slot_lock) {
    count_failed_attach(*mapped, slot_lock.status());
    return slot_lock.status();
  }
  if (Status reached = mapped->catch_up(); !reached) return reached;  // For our own pin row.
  SessionRef session(new Session(std::move(mapped), std::move(*slot_lock), std::move(options)));
  if (session->slot.state != SlotState::kVacant) {
    session->slot.state = SlotState::kReaping;  // Or its drafts would pass for ours while we wait.
    store::Lock lock(session->segment, session->tenure());
    Status status = lock.acquire(wait_limit);
    if (status) status = store::vacate(lock, session->tenure().slot, wait_limit);
    if (!status) {
      count_failed_attach(session->segment, status);
      return status;
    }
    lock.control.statistics.reaped_workers.add();
  }
  session->slot_lock_.introduce(session->segment);
  session->slot.state = SlotState::kOccupied;
  session->occupied_ = true;
  ChildSessions::add(*session);
  return session.release();
}

Result<Session*> Session::open_successor() const {
  if (Session* successor = segment.views_revoked() ? nullptr : ChildSessions::adopt(*this))
    return successor;
  auto mapped = segment.views_revoked() ? segment::Segment::open(segment.file) : shared_segment_;
  if (!mapped) return mapped.status();
  return open(std::move(*mapped), shared_options_, wait_limit());
}

Session* Session::child() const {
  Session* child = child_;
  while (child != nullptr && child->inherited()) child = child->child_;
  return child;
}

// Whatever is left here is the coordinator's to reap once the slot lock goes.
Session::~Session() {
  ChildSessions::remove(*this);
  if (!occupied_) return;
  const bool had_stash = std::ranges::any_of(
      stashes_, [](const auto& pools) { return (pools[0].handle | pools[1].handle) != 0; });
  if (!had_stash && !pins.has_owned() && !segment.control.needs_cleanup && slot.drafts.empty() &&
      slot.tasks.empty() && segment.control.lock == 0) {
    segment.control.pin_row_length[tenure().slot] = 0;
    slot.state = SlotState::kVacant;
    return;
  }
  store::Lock locked(segment, tenure());
  if (!locked.try_acquire()) return;
  slot.state = SlotState::kReaping;  // So that nothing is handed over to it during a pause.
  (void)store::vacate(locked, tenure().slot, {.timeout = Timeout::zero()});
}

Status Session::inherited_handle() {
  return {Code::kInvalidArgument,
          "this handle was made before fork() and belongs to the parent "
          "process; make a new one from the client"};
}

void Session::unpin(Id id, store::PinKind kind) {
  pins.drop(id, kind);
  alloc::crash_point();
  if (store::state_of(segment, id).has(store::BlockState::kWatched)) settle_if_unpinned(id);
}

void Session::settle_if_unpinned(Id id) const {
  if (store::is_pinned(segment, id)) return;
  store::Lock locked(segment, tenure());
  if (locked.try_acquire()) {
    store::settle(locked, id);
  } else {
    store::request_cleanup(segment);
  }
}

void Session::warn_of_replicas(Level level) {
  if (warned_of_replicas_.exchange(true)) return;
  const std::string warning =
      fmt::format("level {} asks for {} replicas, but a store has no peers and keeps one copy",
                  traits(level).name, traits(level).replicas);
  if (options.on_warning) {
    options.on_warning(warning);
  } else {
    (void)std::fprintf(stderr, "spillway: warning: %s\n", warning.c_str());
  }
}

Status Session::await(segment::Signal& signal, Wait reason, segment::Deadline& deadline,
                      const std::function<bool()>& ready,
                      const std::function<std::string()>& what) {
  if (ready()) return {};
  ++slot.waits;
  Status outcome;
  for (std::uint32_t token = signal.arm(); outcome.ok() && !ready(); token = signal.arm()) {
    slot.waiting_for = reason;
    if (segment.stopped()) {
      outcome = segment::store_stopped(segment.file.name());
    } else if (deadline.interrupted()) {
      outcome = segment::Deadline::interruption();
    } else if (deadline.passed()) {
      outcome = deadline.timed_out(what());
    } else {
      signal.wait(token, deadline.next_slice());
      if (ready()) break;  // Arming again would cost the next notifier a system call.
    }
  }
  slot.waiting_for = Wait::kNothing;
  return outcome;
}

Status Session::await_coordinator(segment::Signal& signal, store::Job job,
                                  const std::function<bool()>& ready, Insistence insistence) {
  store::ProgressWatch progress(segment, job);
  // A read is its reader's work, so the coordinator's counters say nothing of it.
  const bool is_read = progress.kind() == store::Job::Kind::kRead;
  const bool gives_up = insistence == Insistence::kUnlessStalled;
  segment::Deadline deadline(gives_up && is_read ? wait_limit(std::min(options.timeout, kStall))
                                                 : wait_limit());
  const bool is_write = progress.kind() == store::Job::Kind::kWrite;
  const segment::Progress& counters = segment.control.progress;
  const segment::Counter& steps = is_write ? counters.oldest_write : counters.passes;
  std::atomic<std::uint64_t>& stalled_step = is_write ? stalled_write_ : stalled_pass_;
  std::uint64_t step = steps;
  auto stalled_from = segment::Clock::now() + (step == stalled_step ? Timeout::zero() : kStall);
  bool stalled = false;
  auto rung = segment::Clock::now();
  const auto ready_or_progressing = [&] {
    if (progress.advanced()) deadline.restart();
    // A worker stopped in the middle of ringing leaves the bell unarmed, and the coordinator
    // asleep.
    if (const auto now = segment::Clock::now(); now - rung >= segment::Deadline::kSlice) {
      rung = now;
      segment.preamble.doorbell.wake_all();
    }
    if (std::exchange(step, steps) != step) stalled_from = segment::Clock::now() + kStall;
    if (ready()) return true;
    return stalled = gives_up && !is_read && segment::Clock::now() >= stalled_from;
  };
  const bool placing = progress.kind() == store::Job::Kind::kPlacement;
  Status waited = await(signal, placing ? Wait::kCompaction : Wait::kDisk, deadline,
                        ready_or_progressing, [&] { return progress.describe(); });
  if (!stalled) return waited;
  stalled_step = step;
  return {Code::kTimedOut, "the coordinator or the disk stands still"};
}

Status SessionLock::await_job(store::Job job, const std::function<bool()>& ready) {
  release();
  if (Status waited = session.await_coordinator(control.job_done, job, ready, insistence_); !waited)
    return waited;
  return lock();
}

Status SessionLock::lock_unless_stalled() {
  const std::uint64_t stalled = session.stalled_lock_.load(std::memory_order_relaxed);
  const bool is_known = stalled != 0 && stalled == segment::holder_of(control.lock);
  Status acquired = acquire(session.wait_limit(is_known ? Timeout::zero() : limit()));
  if (!acquired || stalled != 0)
    session.stalled_lock_ = acquired ? 0 : segment::holder_of(control.lock);
  return acquired;
}

void SessionLock::report_evictions() {
  if (held()) release();
  for (const Eviction& eviction : evicted_) session.options.on_eviction(eviction);
}

}  // namespace spillway::detail
