#pragma once

#include <functional>
#include <memory>

#include "spillway/status.hpp"

namespace spillway::iouring {

// Runs jobs in order on threads that take no signals. Unlike a library's own pool, it reports a
// thread that the system refuses, and does not end the process for it.
class WorkQueue {
 public:
  WorkQueue();
  // Waits until every job has run, if it has a thread.
  ~WorkQueue();

  // Only the queue's owner calls these two.
  Status add_thread(const char* name);
  std::size_t threads() const;

  // From any thread. The job must not throw.
  void post(std::function<void()> job);

 private:
  struct State;
  std::unique_ptr<State> state_;  // Keeps Asio's headers, which are slow to compile, in one file.
};

}  // namespace spillway::iouring
