#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "shm/client/session/failures.hpp"
#include "shm/client/session/session.hpp"
#include "shm/client/tasks/attached_heap.hpp"
#include "shm/store/blocks/blocks.hpp"
#include "spillway/task.hpp"

namespace spillway::detail {

struct ConsumerState;
class TaskListener;

struct PageRequest {
  std::uint64_t charge;
  bool obstructed = false;  // Nothing was evicted for it, as it could not have been placed.
};

// A task as its worker sees it, shared by the Task, its consumers and its pages. Once it has ended
// its row may be another task's, so `ended_` is checked under the store's lock before each use.
class TaskState : public std::enable_shared_from_this<TaskState> {
 public:
  TaskState(Session& session, Id id) : session_(share(session)), id_(id) {}

  AttachedHeaps heaps;

  Session& session() const { return *session_; }
  Pool pool_for(std::optional<Pool> pool) const { return pool.value_or(session_->default_pool()); }
  bool inherited() const { return session_->inherited(); }
  bool live() const { return !ended_ && !inherited(); }
  Status usable() const;
  // For what a public call returns.
  template <typename Outcome>
  Outcome counted(Outcome outcome) const {
    return detail::counted(*session_, Operation::kTask, std::move(outcome));
  }
  // Who has the rest of the pool, and what to do about a short grant.
  std::string explain_short_grant(Pool pool) const;
  // Whether it has heaps that grow. A spill callback may have forked.
  bool trim_heaps() { return live() && heaps.trim(); }

  Result<std::uint64_t> reserve_up_to(std::uint64_t size, const ExecutionOptions& options,
                                      PageRequest* page = nullptr);
  Status release(std::uint64_t size, Pool pool);
  Result<std::uint64_t> share_in(Pool pool);
  Status require(std::uint64_t minimum, const ExecutionOptions& options);
  std::uint64_t held(Pool pool) const;
  Result<std::uint64_t> end();

  // `reserve` is this task's or a consumer's, and is asked once for the page's charge.
  using Reserve = std::function<Result<std::uint64_t>(PageRequest&)>;
  Result<Page> allocate(std::uint64_t size, Pool pool, const Reserve& reserve,
                        std::shared_ptr<ConsumerState> consumer);
  // `bytes` are the first of the page's. Says whether it became the block, and was not only copied.
  Result<bool> seal_page(Id page, Pool pool, std::string_view name, PutOptions options,
                         std::span<const std::byte> bytes);

  // For destructors, which never wait for the store.
  void release_soon(std::uint64_t size, Pool pool);
  void free_page_soon(Id page);
  void end_soon();

  void add_consumer(const std::shared_ptr<ConsumerState>& consumer);
  std::vector<std::shared_ptr<ConsumerState>> consumers();

  // Spilling for other tasks; see listener.hpp.
  Status enlist(ConsumerState& consumer);
  void listen(const std::atomic<bool>& stopping);
  void stop_listening();
  std::uint64_t excess(Pool pool) const;
  // Rises as each answer to other tasks begins and ends.
  std::uint32_t answer_edges() const { return answer_edges_; }
  // Whether an answer has run since then. It waits for one under way, for as long as `options` say.
  Result<bool> await_answer(std::uint32_t edges_before, const ExecutionOptions& options);
  bool is_listener_thread() const;

 private:
  class MemoryWait;

  segment::TaskEntry& row() const { return session_->segment.tasks[id_]; }
  void answer(Pool pool);
  Status lock(SessionLock& locked) const;
  Status evict_for(SessionLock& locked, std::uint64_t size, Pool pool, PageRequest* page);
  Status await_minimum(std::uint64_t minimum, const ExecutionOptions& options);
  Result<Id> place_page(std::uint64_t charge, Pool pool);
  Result<bool> seal_in_place(Id page, const store::NewBlock& block, const PutOptions& options,
                             std::uint64_t size);
  Status seal_on_disk(std::string_view name, const PutOptions& options,
                      std::span<const std::byte> bytes);
  // Does `now` if the lock is free, and else `flag`, for the next holder.
  template <typename Now, typename Flag>
  void soon(Now now, Flag flag);

  SessionRef session_;
  Id id_;
  std::atomic<bool> ended_ = false;
  std::mutex mutex_;  // Orders flags in the task's rows before its end, and guards the list.
  std::vector<std::weak_ptr<ConsumerState>> consumers_;
  std::weak_ptr<TaskListener> listener_;
  // Held through an answer, so that the task's pages do not go under a callback that the program
  // did not cause. Taken before the store's lock, and never in a forked child.
  std::recursive_mutex answering_;
  std::atomic<std::uint32_t> answer_edges_ = 0;
  bool warned_of_failure_ = false;
};

struct ConsumerState {
  std::shared_ptr<TaskState> task;
  ExecutionOptions options;  // With the pool set.
  // Held while `spill` runs, so that a consumer is not destroyed under its callback.
  std::recursive_mutex spilling;
  SpillCallback spill;
  bool in_callback = false;
  bool retired = false;
  std::shared_ptr<TaskListener> listener;  // Until it is retired.
  std::atomic<bool> spills_for_others = false;
  std::atomic<std::uint64_t> reserved = 0;
  std::atomic<std::uint64_t> paged = 0;

  std::uint64_t held() const { return task->live() ? reserved + paged : 0; }
};

// A consumer's reserve_up_to(), before it is put down to that consumer.
Result<std::uint64_t> reserve_for(ConsumerState& requester, std::uint64_t size, PageRequest* page);
// Asks the consumers that spill for others to free what the task holds above its share.
Status spill_excess(TaskState& task, Pool pool);

}  // namespace spillway::detail

struct spillway::Page::State {
  std::shared_ptr<detail::TaskState> task;
  std::shared_ptr<detail::ConsumerState> consumer;
  alloc::Id id;  // kNil once it is a block.
  Pool pool;
  std::span<std::byte> bytes;

  ~State() {
    if (id != alloc::kNil) task->free_page_soon(id);
    if (consumer) consumer->paged -= alloc::charge_for(bytes.size());
  }
};
