#include "tools/process/job.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <map>
#include <set>

#include "shm/os/system_error.hpp"
#include "tools/process/process.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

int become_copy(const Job& job, const std::string& store, std::uint64_t rank) {
  setenv("SPILLWAY_STORE", store.c_str(), 1);
  setenv("SPILLWAY_RANK", std::to_string(rank).c_str(), 1);
  setenv("SPILLWAY_WORKERS", std::to_string(job.copies).c_str(), 1);
  std::vector<std::string> words = job.command;
  std::vector<char*> argv(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  execvp(argv[0], argv.data());

  const int status = errno == ENOENT ? 127 : 126;  // As in a shell.
  if (rank == 0) finish(os::io_error(errno, "cannot run " + words[0]));
  return status;
}

// The copies' parent, and that of every process they orphan. It is a process of its own so that it
// can end them all even if `run` is killed, and shares run's process group and terminal with them.
class Foreman {
 public:
  Foreman(const Job& job, const SignalQueue& signals, const ProcessWatch& owner)
      : job_(job), signals_(signals), owner_(owner) {}

  int run(const std::string& store) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    start_copies(store);
    while (reap()) {
      const bool orphaned = owner_.ended();
      if (orphaned || (failure_ != 0 && ranks_.empty())) wind_down_after(Timeout::zero());
      if (failure_ != 0 || ranks_.empty()) wind_down_after(job_.grace);
      if (wind_down_at_ && Clock::now() >= *wind_down_at_) end_children();

      const auto signal =
          signals_.next(wind_down_at_ ? kTick : kForever, orphaned ? nullptr : &owner_);
      if (!signal || signal->number == SIGCHLD || signal->from_terminal) continue;
      for (const auto& [pid, rank] : ranks_) kill(pid, signal->number);
    }
    return failure_;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Timeout kTick{50};
  static constexpr std::chrono::seconds kTimeToObey{3};

  void start_copies(const std::string& store) {
    for (std::uint64_t rank = 0; rank < job_.copies; ++rank) {
      const auto copy = fork_running([&, foreman = getpid()] {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != foreman) raise(SIGKILL);
        signals_.restore_mask();
        return become_copy(job_, store, rank);
      });
      if (!copy) {
        failure_ = finish(copy.status());
        return;
      }
      ranks_[*copy] = rank;
    }
  }

  // False once no child is left.
  bool reap() {
    for (;;) {
      int status = 0;
      const pid_t child = waitpid(-1, &status, WNOHANG);
      if (child <= 0) return child == 0;
      told_to_end_.erase(child);
      const auto copy = ranks_.extract(child);
      if (copy.empty() || failure_ != 0 || status == 0) continue;
      failure_ = shell_status(status);
      failed_rank_ = copy.mapped();
    }
  }

  void wind_down_after(Timeout delay) {
    if (delay == kForever) return;
    const Clock::time_point when = Clock::now() + delay;
    if (!wind_down_at_ || when < *wind_down_at_) wind_down_at_ = when;
  }

  void end_children() {
    if (failed_rank_ && !ranks_.empty()) {
      warn(fmt::format("rank {} ended with status {}; stopping the {} still running", *failed_rank_,
                       failure_, ranks_.size()));
      failed_rank_.reset();
    }
    const bool overdue = Clock::now() >= *wind_down_at_ + kTimeToObey;
    std::vector<pid_t> children = own_children();
    for (const auto& [pid, rank] : ranks_) children.push_back(pid);
    for (const pid_t child : children) {
      if (told_to_end_.insert(child).second || overdue) kill(child, overdue ? SIGKILL : SIGTERM);
    }
  }

  const Job& job_;
  const SignalQueue& signals_;
  const ProcessWatch& owner_;
  std::map<pid_t, std::uint64_t> ranks_;  // Of the copies that still run.
  int failure_ = 0;
  std::optional<std::uint64_t> failed_rank_;  // Until it has been reported.
  std::optional<Clock::time_point> wind_down_at_;
  std::set<pid_t> told_to_end_;
};

}  // namespace

Result<int> run_job(const Job& job, const std::string& store) {
  const auto self = ProcessWatch::open(getpid());
  if (!self) return self.status();
  const SignalQueue signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD};
  const auto foreman = fork_running([&] { return Foreman(job, signals, *self).run(store); });
  if (!foreman) return foreman.status();

  int status = 0;
  while (waitpid(*foreman, &status, WNOHANG) == 0) {
    const auto signal = signals.next(kForever);
    if (signal && signal->number != SIGCHLD && !signal->from_terminal) {
      kill(*foreman, signal->number);
    }
  }
  return shell_status(status);
}

}  // namespace spillway::tools
