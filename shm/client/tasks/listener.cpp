#include "shm/client/tasks/listener.hpp"

#include <csignal>
#include <cstdio>
#include <system_error>

#include "shm/store/tasks/tasks.hpp"

namespace spillway::detail {
namespace {

thread_local const TaskState* task_listened_for = nullptr;

struct ListenerStart {
  std::shared_ptr<TaskState> task;
  std::shared_ptr<std::atomic<bool>> stopping;
};

void* run_listener(void* argument) {
  const std::unique_ptr<ListenerStart> start(static_cast<ListenerStart*>(argument));
  start->task->listen(*start->stopping);
  return nullptr;
}

// Signals stay with the program's own threads, but for those that a callback itself may raise.
int start_without_signals(pthread_t& thread, ListenerStart* start) {
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&blocked, own);
  ::pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const int error = ::pthread_create(&thread, nullptr, run_listener, start);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error;
}

}  // namespace

Result<std::shared_ptr<TaskListener>> TaskListener::start(const std::shared_ptr<TaskState>& task) {
  auto listener = std::make_shared<TaskListener>(task);
  auto* const start = new ListenerStart{task, listener->stopping_};
  pthread_t thread{};
  if (const int error = start_without_signals(thread, start); error != 0) {
    delete start;
    return Status(Code::kIo, "cannot start a thread to spill for other tasks: " +
                                 std::generic_category().message(error) + "; raise ulimit -u");
  }
  ::pthread_setname_np(thread, "spillway-spill");
  listener->thread_ = thread;
  return listener;
}

TaskListener::~TaskListener() {
  if (!thread_ || task_->inherited()) return;
  *stopping_ = true;
  task_->stop_listening();
  if (::pthread_equal(*thread_, ::pthread_self()) != 0) {
    ::pthread_detach(*thread_);
  } else {
    ::pthread_join(*thread_, nullptr);
  }
}

Status TaskState::enlist(ConsumerState& consumer) {
  if (Status status = usable(); !status) return status;
  const std::lock_guard guard(mutex_);
  if (ended_) return usable();
  if (consumer.listener) return {};
  consumer.listener = listener_.lock();
  if (!consumer.listener) {
    auto started = TaskListener::start(shared_from_this());
    if (!started) return started.status();
    listener_ = consumer.listener = std::move(*started);
    ++row().listeners;
  }
  consumer.spills_for_others = true;
  return {};
}

// After the task's end the row may be another's, which a needless wake-up does not harm.
void TaskState::stop_listening() {
  {
    const std::lock_guard guard(mutex_);
    if (!ended_) --row().listeners;
  }
  row().spill_wanted.wake_all();
}

void TaskState::listen(const std::atomic<bool>& stopping) {
  task_listened_for = this;
  segment::Signal& wanted = row().spill_wanted;
  for (;;) {
    const std::uint32_t token = wanted.arm();
    for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) answer(pool);
    if (stopping || !live()) return;
    wanted.wait(token);
  }
}

void TaskState::answer(Pool pool) {
  if (inherited()) return;
  const std::lock_guard guard(answering_);
  std::atomic<bool>& asked = store::share_of(session_->segment, id_, pool).spill_asked;
  if (ended_ || !asked) return;
  ++answer_edges_;
  const Status spilled = spill_excess(*this, pool);
  ++answer_edges_;
  if (inherited()) return;
  if (!ended_) asked = false;  // The callback may have ended the task.
  session_->segment.control.memory_changed.notify();
  if (spilled || std::exchange(warned_of_failure_, true)) return;
  const std::string warning = "a consumer failed to spill for another task: " + spilled.message();
  if (session_->options.on_warning) return session_->options.on_warning(warning);
  (void)std::fprintf(stderr, "spillway: warning: %s\n", warning.c_str());
}

std::uint64_t TaskState::excess(Pool pool) const {
  return live() ? store::excess_of(session_->segment, id_, pool) : 0;
}

bool TaskState::is_listener_thread() const { return task_listened_for == this; }

Result<bool> TaskState::await_answer(std::uint32_t edges_before, const ExecutionOptions& options) {
  const std::uint32_t edges = answer_edges_;
  const bool under_way = edges % 2 == 1;
  if (is_listener_thread() || (edges == edges_before && !under_way)) return false;
  segment::Deadline deadline(
      session_->wait_limit(options.wait.value_or(session_->options.timeout)));
  Status waited = session_->await(
      session_->segment.control.memory_changed, Wait::kMemory, deadline,
      [&] { return !under_way || answer_edges_ != edges; },
      [] { return "a spill for another task"; });
  if (waited || waited.code() == Code::kTimedOut) return waited.ok();
  return waited;
}

}  // namespace spillway::detail
