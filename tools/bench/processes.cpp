#include "tools/bench/processes.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <string>
#include <string_view>
#include <thread>

#include "shm/os/system_error.hpp"
#include "tools/bench/timing.hpp"

namespace spillway::bench {
namespace {

struct LastWords {
  Code code;
  std::array<char, 1024> message;

  void record(Code cause, std::string_view text) {
    code = cause;
    text.copy(message.data(), message.size() - 1);
  }
};

[[noreturn]] void live_and_exit(const std::function<void()>& work, pid_t parent, LastWords& words) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  try {
    work();
    _exit(0);
  } catch (const Error& error) {
    words.record(error.status().code(), error.what());
  } catch (const std::exception& error) {
    words.record(Code::kIo, error.what());
  }
  _exit(1);
}

// Those still running when this goes are killed.
class Children {
 public:
  Children() = default;
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children() {
    for (const Child& child : running_) kill(child.pid, SIGKILL);
    for (const Child& child : running_) waitpid(child.pid, nullptr, 0);
  }

  void start(const std::function<void()>& work, LastWords& words) {
    const pid_t parent = getpid();
    const pid_t pid = fork();
    if (pid < 0) throw Error(os::system_error(Code::kIo, errno, "cannot start a worker"));
    if (pid == 0) live_and_exit(work, parent, words);
    running_.push_back({pid, &words});
  }

  // Throws for a child that has failed.
  bool any_running() {
    for (auto child = running_.begin(); child != running_.end();) {
      int status = 0;
      if (waitpid(child->pid, &status, WNOHANG) == 0) {
        ++child;
        continue;
      }
      const LastWords& words = *child->words;
      child = running_.erase(child);
      if (words.code != Code::kOk) fail(words.code, words.message.data());
      if (status != 0) fail(Code::kIo, "a worker ended with " + describe(status));
    }
    return !running_.empty();
  }

 private:
  struct Child {
    pid_t pid;
    const LastWords* words;
  };

  static std::string describe(int status) {
    return WIFSIGNALED(status) ? "signal " + std::to_string(WTERMSIG(status))
                               : "status " + std::to_string(WEXITSTATUS(status));
  }

  std::vector<Child> running_;
};

}  // namespace

SharedPages::SharedPages(std::size_t size)
    : address_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)),
      size_(size) {
  if (address_ == MAP_FAILED) {
    throw Error(os::system_error(Code::kNoMemory, errno, "cannot map " + format_size(size)));
  }
}

SharedPages::~SharedPages() { munmap(address_, size_); }

void Participant::await_start() const {
  ready->fetch_add(1);
  while (ready->load() < process_count) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

void run_processes(std::size_t size, const std::function<void(const Participant&)>& work,
                   const std::function<void()>& meanwhile) {
  const SharedPages barrier(sizeof(std::atomic<std::size_t>));
  const SharedPages words(size * sizeof(LastWords));
  Children children;
  for (std::size_t rank = 0; rank < size; ++rank) {
    const Participant member{rank, size, barrier.as<std::atomic<std::size_t>>()};
    children.start([&] { work(member); }, words.as<LastWords>()[rank]);
  }
  while (children.any_running()) {
    if (meanwhile) meanwhile();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace spillway::bench
