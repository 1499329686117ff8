#include "tests/support/sandbox.hpp"

#include <fcntl.h>
#include <grp.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "tests/support/process.hpp"

namespace spillway::testing {
namespace {

// The signal that stopped it, or 0 if it ended.
int await_stop(pid_t traced) {
  siginfo_t event{};
  waitid(P_PID, static_cast<id_t>(traced), &event, WEXITED | WSTOPPED | WNOWAIT);
  return event.si_code == CLD_TRAPPED ? event.si_status : 0;
}

}  // namespace

bool is_permitted(const std::function<bool()>& attempt) {
  return Child([&] { _exit(attempt() ? 0 : 1); }).wait() == 0;
}

bool leave_shared_mounts() {
  return unshare(CLONE_NEWNS) == 0 &&
         mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

void with_private_mounts(const std::function<void()>& body) {
  if (!is_permitted(leave_shared_mounts)) GTEST_SKIP() << "needs the privilege to mount";
  Child inside([&] {
    ASSERT_TRUE(leave_shared_mounts());
    body();
  });
  EXPECT_EQ(inside.wait(), 0);
}

void mount_tmpfs(const std::string& where, std::uint64_t size) {
  const std::string options = "size=" + std::to_string(size);
  if (mount("tmpfs", where.c_str(), "tmpfs", 0, options.c_str()) != 0) {
    throw std::system_error(errno, std::generic_category(), "mount " + where);
  }
}

std::string fill_volume(const std::string& directory) {
  std::string path = directory + "/ballast";
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600);
  const std::array<char, 4096> page{};
  while (write(fd, page.data(), page.size()) > 0) {
  }
  EXPECT_EQ(errno, ENOSPC);
  close(fd);
  return path;
}

bool become_user(uid_t user, const std::vector<gid_t>& groups) {
  // A change of user clears the request to die with the parent.
  return setgroups(groups.size(), groups.data()) == 0 && setresgid(user, user, user) == 0 &&
         setresuid(user, user, user) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

bool refuse_system_call(int number, int error) {
  std::array<sock_filter, 4> filter{{
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
      {BPF_JMP | BPF_JEQ | BPF_K, 1, 0, static_cast<std::uint32_t>(number)},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | static_cast<std::uint32_t>(error)},
  }};
  const sock_fprog profile{filter.size(), filter.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &profile) == 0;
}

bool may_trace() {
  return is_permitted([] { return ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0; });
}

std::optional<int> count_system_calls(const std::function<void()>& prepare,
                                      const std::function<void()>& body, int allowed) {
  Child traced([&] {
    prepare();
    const pid_t self = getpid();
    ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
    kill(self, SIGSTOP);
    body();
    kill(self, SIGSTOP);
  });
  // The child stops on its way into each call and out of it. The last call is its own kill().
  int stops = 0;
  int signal = await_stop(traced.pid());
  while (signal != 0 && (stops == 0 || signal != SIGSTOP)) {
    if (stops % 2 == 1 && stops / 2 > allowed) break;
    ptrace(PTRACE_SYSCALL, traced.pid(), nullptr, nullptr);
    signal = await_stop(traced.pid());
    ++stops;
  }
  if (signal == SIGTRAP) return std::nullopt;
  ptrace(PTRACE_DETACH, traced.pid(), nullptr, nullptr);
  EXPECT_EQ(traced.wait(), 0);
  return stops / 2 - 1;
}

}  // namespace spillway::testing
