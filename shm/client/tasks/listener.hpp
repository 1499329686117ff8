#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>

#include "shm/client/tasks/task_state.hpp"

namespace spillway::detail {

// The thread on which one task spills for others. The consumers that have opted in share it, and it
// ends with the last of them.
class TaskListener {
 public:
  static Result<std::shared_ptr<TaskListener>> start(const std::shared_ptr<TaskState>& task);

  explicit TaskListener(std::shared_ptr<TaskState> task) : task_(std::move(task)) {}
  TaskListener(const TaskListener&) = delete;
  TaskListener& operator=(const TaskListener&) = delete;
  ~TaskListener();

 private:
  std::shared_ptr<TaskState> task_;
  // Shared with the thread, which outlives us if a callback destroys its own consumer.
  std::shared_ptr<std::atomic<bool>> stopping_ = std::make_shared<std::atomic<bool>>(false);
  // Not a std::thread, which a forked child could neither join nor destroy.
  std::optional<pthread_t> thread_;
};

}  // namespace spillway::detail
