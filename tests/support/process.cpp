#include "tests/support/process.hpp"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <system_error>
#include <thread>
#include <utility>

namespace spillway::testing {

Child::Child(const std::function<void()>& body) {
  (void)std::fflush(nullptr);
  const bool failed_before = ::testing::Test::HasFailure();
  pid_ = ::fork();
  if (pid_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (pid_ > 0) return;

  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  int code = 0;
  try {
    body();
    code = !failed_before && ::testing::Test::HasFailure() ? 1 : 0;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "child threw: %s\n", error.what());
    code = 2;
  }
  (void)std::fflush(nullptr);
  ::_exit(code);
}

Child::Child(Child&& other) noexcept
    : pid_(std::exchange(other.pid_, -1)), status_(other.status_) {}

Child::~Child() {
  if (pid_ > 0) kill();
}

int Child::wait() {
  if (!status_) {
    int raw = 0;
    while (::waitpid(pid_, &raw, 0) < 0 && errno == EINTR) {
    }
    status_ = WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw);
  }
  return *status_;
}

int Child::kill() {
  if (!status_) ::kill(pid_, SIGKILL);
  return wait();
}

Latch::Latch() : fd_(::eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC)) {}

void Latch::post() const { ::eventfd_write(fd_.get(), 1); }

bool Latch::wait() const {
  pollfd ready{fd_.get(), POLLIN, 0};
  eventfd_t value = 0;
  return ::poll(&ready, 1, 60'000) == 1 && ::eventfd_read(fd_.get(), &value) == 0;
}

bool eventually(const std::function<bool()>& condition, std::chrono::seconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

bool stop_when(pid_t child, const std::function<bool()>& condition) {
  return eventually([&] {
    siginfo_t event{};
    if (::kill(child, SIGSTOP) != 0 ||
        ::waitid(P_PID, static_cast<id_t>(child), &event, WSTOPPED) != 0) {
      return false;
    }
    if (condition()) return true;
    ::kill(child, SIGCONT);
    return false;
  });
}

void sleep_until_killed() {
  for (;;) ::pause();
}

ScratchDirectory::ScratchDirectory() : path_("/var/tmp/spillway-test-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "mkdtemp");
  }
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace spillway::testing
