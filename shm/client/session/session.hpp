#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "shm/segment/sync/fork_depth.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/directory/pins.hpp"
#include "shm/store/disk/progress.hpp"
#include "spillway/options.hpp"

namespace spillway::detail {

using alloc::Id;
using alloc::kNil;
using segment::Wait;

// Between copies of so many bytes, a call asks whether it is interrupted.
inline constexpr std::size_t kLongestUnaskedCopy = 32 * kMiB;

// How long to wait for another process. For what a call can do without, such as a promotion, that
// is only until it looks dead or stopped. An event loop does not wait at all.
enum class Insistence : std::uint8_t { kFull, kUnlessStalled, kNone };
inline constexpr Timeout kStall = std::chrono::seconds(1);

// A thread's way to its stash in one pool.
struct StashHandle {
  // Opening and closing a stash take as long as so many calls, and most workers make few.
  static constexpr std::uint32_t kCallsToEarnOne = 16;

  std::atomic<std::uint64_t> handle = 0;
  std::atomic<std::uint32_t> calls_without = 0;

  bool has_earned_one() {
    const std::uint32_t calls = calls_without.load(std::memory_order_relaxed) + 1;
    calls_without.store(calls, std::memory_order_relaxed);
    return calls % kCallsToEarnOne == 0;
  }
};

// One process's tenure of one worker slot. Every handle counts as a reference to it.
class Session {
 public:
  // Returned with one reference.
  static Result<Session*> open(std::shared_ptr<segment::Segment> mapped, AttachOptions options);
  // For an inherited one: this process's own, with one reference.
  [[gnu::noinline]] Result<Session*> open_successor() const;

  void retain() { references_.fetch_add(1, std::memory_order_relaxed); }
  void release() {
    if (!inherited() && references_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
  }
  // In a forked child. The slot is still the parent's, so the child must not act for it.
  bool inherited() const { return fork_depth_ != segment::fork_depth(); }
  [[gnu::noinline]] static Status inherited_handle();
  // For an inherited one: the session that has its views in this process, if any.
  Session* child() const;

  const std::shared_ptr<segment::Segment>& shared_segment() const { return shared_segment_; }
  segment::Tenure tenure() const { return slot_lock_.tenure(); }
  segment::WaitLimit wait_limit() const { return wait_limit(options.timeout); }
  segment::WaitLimit wait_limit(Timeout limit) const {
    return {limit, options.interrupted ? &options.interrupted : nullptr};
  }
  bool interrupted() const { return segment::Deadline(wait_limit()).interrupted(); }
  Pool default_pool() const { return segment.shape.default_pool(); }

  // Threads that come to share one take the lock while the other has its turn.
  StashHandle& own_stash(Pool pool) {
    static std::atomic<std::size_t> threads = 0;
    thread_local std::size_t thread = 0;
    if (thread == 0) thread = ++threads;
    return stashes_[thread % stashes_.size()][static_cast<std::size_t>(pool)];
  }

  // Never waits.
  void unpin(Id id, store::PinKind kind);
  [[gnu::noinline]] void warn_of_replicas(Level level);

  // Sleeps on `signal` until `ready`, which is asked with no lock held. `what` completes "waiting
  // for" in a timeout.
  Status await(segment::Signal& signal, Wait reason, segment::Deadline& deadline,
               const std::function<bool()>& ready, const std::function<std::string()>& what);
  // For work that the coordinator does. The timeout runs only while that job does not advance.
  Status await_coordinator(segment::Signal& signal, store::Job job,
                           const std::function<bool()>& ready,
                           Insistence insistence = Insistence::kFull);

  const segment::Segment& segment;
  segment::Slot& slot;
  store::PinRow pins;
  const AttachOptions& options;

 private:
  friend class ChildSessions;
  friend class SessionLock;
  // Shared, as a fork's hooks must not copy or destroy the user's callbacks.
  using SharedOptions = std::shared_ptr<const AttachOptions>;

  static Result<Session*> open(std::shared_ptr<segment::Segment> mapped, SharedOptions options,
                               const segment::WaitLimit& wait_limit);
  Session(std::shared_ptr<segment::Segment> mapped, segment::SlotLock slot_lock,
          SharedOptions settings);
  [[gnu::noinline]] ~Session();
  [[gnu::noinline]] void settle_if_unpinned(Id id) const;

  std::shared_ptr<segment::Segment> shared_segment_;
  SharedOptions shared_options_;
  segment::SlotLock slot_lock_;
  std::uint32_t fork_depth_ = segment::fork_depth();
  std::atomic<bool> warned_of_replicas_ = false;
  bool occupied_ = false;
  // What was last seen to stand still, so that it is not waited for again.
  std::atomic<std::uint64_t> stalled_pass_ = UINT64_MAX;
  std::atomic<std::uint64_t> stalled_write_ = UINT64_MAX;
  std::atomic<std::uint64_t> stalled_lock_ = 0;
  std::atomic<Session*> child_ = nullptr;
  Session* ancestor_ = nullptr;
  std::array<std::array<StashHandle, 2>, segment::kMaxStashes> stashes_;
  alignas(64) std::atomic<std::uint64_t> references_ = 1;
};

struct SessionReleaser {
  void operator()(Session* session) const { session->release(); }
};
using SessionRef = std::unique_ptr<Session, SessionReleaser>;

inline SessionRef share(Session& session) {
  session.retain();
  return SessionRef(&session);
}

// The store's lock as a worker takes it. Evictions are reported when it goes out of scope.
class SessionLock : public store::Lock {
 public:
  explicit SessionLock(Session& owner, Insistence insistence = Insistence::kFull)
      : Lock(owner.segment, owner.tenure()), session(owner), insistence_(insistence) {
    if (session.options.on_eviction) evictions = &evicted_;
  }
  SessionLock(const SessionLock&) = delete;
  SessionLock& operator=(const SessionLock&) = delete;
  ~SessionLock() {
    if (!evicted_.empty()) report_evictions();
  }

  Status lock() {
    if (session.inherited()) return Session::inherited_handle();
    return insistence_ == Insistence::kUnlessStalled ? lock_unless_stalled()
                                                     : acquire(session.wait_limit(limit()));
  }
  // Of a wait for the lock.
  Timeout limit() const {
    if (insistence_ == Insistence::kNone) return Timeout::zero();
    const Timeout timeout = session.options.timeout;
    return insistence_ == Insistence::kFull ? timeout : std::min(timeout, kStall);
  }
  // It may unlock. After a failure it is unlocked.
  Status latch(std::uint32_t hash) {
    return store::latch(*this, hash, session.wait_limit(limit()));
  }
  Status pace(std::uint32_t work = 1) { return Lock::pace(session.wait_limit(), work); }
  // Unlocks, waits for a job of the coordinator's, and locks again. After a failure it is unlocked.
  Status await_job(store::Job job, const std::function<bool()>& ready);

  Session& session;

 private:
  [[gnu::noinline]] void report_evictions();
  [[gnu::noinline]] Status lock_unless_stalled();

  Insistence insistence_;
  std::vector<Eviction> evicted_;
};

}  // namespace spillway::detail
