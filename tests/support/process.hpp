#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "shm/os/descriptor.hpp"

namespace spillway::testing {

// A forked process, killed when this goes out of scope or the test process dies.
class Child {
 public:
  // The child exits with 0 if `body` returns with no failed expectation and no exception.
  explicit Child(const std::function<void()>& body);
  Child(Child&& other) noexcept;
  Child& operator=(Child&&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  // The exit code, or 128 plus the signal.
  int wait();
  // SIGKILL, then wait().
  int kill();

 private:
  pid_t pid_ = -1;
  std::optional<int> status_;
};

// A counting semaphore that works across fork.
class Latch {
 public:
  Latch();
  Latch(const Latch&) = delete;
  Latch& operator=(const Latch&) = delete;

  void post() const;
  // False if nobody posts within a minute.
  [[nodiscard]] bool wait() const;

 private:
  os::Descriptor fd_;
};

// Polls until `condition` holds. The limit only turns a hang into a failure.
[[nodiscard]] bool eventually(const std::function<bool()>& condition,
                              std::chrono::seconds limit = std::chrono::seconds(60));

// Stops and continues a child of ours, until `condition` holds while it is stopped.
[[nodiscard]] bool stop_when(pid_t child, const std::function<bool()>& condition);

[[noreturn]] void sleep_until_killed();

// A new directory on a real disk, removed with all in it.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace spillway::testing
