#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "shm/os/descriptor.hpp"
#include "spillway/status.hpp"
#include "spillway/units.hpp"

namespace spillway::tools {

// Tells when a process ends, however it does.
class ProcessWatch {
 public:
  // Fails with kInvalidArgument if there is no such process.
  static Result<ProcessWatch> open(pid_t pid);

  bool ended() const;
  // Readable once it has ended. Negative where pidfds are refused: ask ended() now and then.
  int fd() const { return pidfd_.get(); }

 private:
  ProcessWatch(pid_t pid, os::Descriptor pidfd) : pid_(pid), pidfd_(std::move(pidfd)) {}

  pid_t pid_;
  os::Descriptor pidfd_;
};

struct Signal {
  int number = 0;
  bool from_terminal = false;  // Ctrl-C or Ctrl-\, which the whole process group gets.
};

// Blocks signals for good, in this thread and those it starts, and delivers them through next().
class SignalQueue {
 public:
  // Leaves SIGHUP alone if it is ignored, as under nohup.
  explicit SignalQueue(std::initializer_list<int> signals);

  // Empty if `timeout` passes or `watched` ends first, and at times for no reason.
  std::optional<Signal> next(Timeout timeout, const ProcessWatch* watched = nullptr) const;
  // For a child that is about to exec.
  void restore_mask() const;

 private:
  sigset_t mask_before_{};
  os::Descriptor fd_;
};

// Runs `body` in a child, which exits with what it returns.
Result<pid_t> fork_running(const std::function<int()>& body);
// Both give the exit code, or 128 plus the signal.
int wait_for_exit(pid_t child);
int shell_status(int wait_status);

using Ready = std::function<void()>;
// Runs `body` in a child and waits until it calls `ready`. If it fails before that, so do we, with
// its status. The child first closes our descriptors but for the standard three and `kept`.
Result<pid_t> start_service(const std::function<Status(const Ready& ready)>& body, int kept = -1);

void redirect_to_null(std::initializer_list<int> streams);
std::vector<pid_t> own_children();

}  // namespace spillway::tools
