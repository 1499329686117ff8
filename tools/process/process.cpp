#include "tools/process/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "shm/os/system_error.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

std::vector<int> numbered_entries(const char* directory) {
  std::vector<int> numbers;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(directory, unreadable)) {
    const std::string name = entry.path().filename();
    if (name.find_first_not_of("0123456789") == std::string::npos)
      numbers.push_back(std::stoi(name));
  }
  return numbers;
}

struct Lineage {
  char state = '?';
  pid_t parent = 0;
};

Lineage lineage_of(pid_t pid) {
  std::string stat;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), stat, '\0');
  Lineage lineage;
  // The command's name comes before, in brackets, and may hold anything.
  std::istringstream(stat.substr(stat.rfind(')') + 1)) >> lineage.state >> lineage.parent;
  return lineage;
}

Status catching(const std::function<Status()>& body) {
  try {
    return body();
  } catch (const Error& error) {
    return error.status();
  } catch (const std::exception& error) {
    return {Code::kIo, error.what()};
  }
}

// The report is a Code in one byte, then the message.
int serve_and_report(const std::function<Status(const Ready&)>& body, os::Descriptor pipe,
                     int kept) {
  // Whoever waits for the end of a pipe that we inherited must not be left waiting for us.
  for (const int fd : numbered_entries("/proc/self/fd")) {
    if (fd <= STDERR_FILENO || fd == pipe.get() || fd == kept) continue;
    const os::Descriptor closed_here(fd);
  }
  std::signal(SIGPIPE, SIG_IGN);
  const auto report = [&pipe](const Status& status) {
    (void)write_all(pipe.get(), static_cast<char>(status.code()) + status.message(), "our parent");
    pipe = os::Descriptor();
  };
  const Status status = catching([&] { return body([&report] { report({}); }); });
  if (!pipe) return finish(status);
  report(status);
  return exit_status(status.code());
}

std::string read_to_end(int fd) {
  std::string text;
  std::array<char, 1024> piece{};
  for (ssize_t count = 0; (count = read(fd, piece.data(), piece.size())) != 0;) {
    if (count > 0) text.append(piece.data(), static_cast<std::size_t>(count));
    if (count < 0 && errno != EINTR) break;
  }
  return text;
}

}  // namespace

Result<ProcessWatch> ProcessWatch::open(pid_t pid) {
  ProcessWatch watch(pid, os::Descriptor(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))));
  if (watch.ended()) {
    return Status(Code::kInvalidArgument, "no process " + std::to_string(pid) + " is running");
  }
  return watch;
}

bool ProcessWatch::ended() const {
  if (!pidfd_) return (kill(pid_, 0) != 0 && errno == ESRCH) || lineage_of(pid_).state == 'Z';
  pollfd gone{pidfd_.get(), POLLIN, 0};
  return poll(&gone, 1, 0) > 0;
}

SignalQueue::SignalQueue(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : signals) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (number != SIGHUP || action.sa_handler != SIG_IGN) sigaddset(&set, number);
  }
  pthread_sigmask(SIG_BLOCK, &set, &mask_before_);
  fd_ = os::Descriptor(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd_) throw Error(os::io_error(errno, "cannot receive signals"));
}

std::optional<Signal> SignalQueue::next(Timeout timeout, const ProcessWatch* watched) const {
  const bool must_ask = watched != nullptr && watched->fd() < 0;
  const Timeout longest = must_ask ? Timeout(100) : std::chrono::hours(1);
  std::array<pollfd, 2> sources{
      {{fd_.get(), POLLIN, 0}, {watched != nullptr ? watched->fd() : -1, POLLIN, 0}}};
  poll(sources.data(), sources.size(),
       static_cast<int>(std::clamp(timeout, Timeout::zero(), longest).count()));

  signalfd_siginfo info{};
  if (read(fd_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  const auto number = static_cast<int>(info.ssi_signo);
  return Signal{number, info.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT)};
}

void SignalQueue::restore_mask() const { pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr); }

Result<pid_t> fork_running(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child < 0) return os::io_error(errno, "cannot start a process");
  if (child > 0) return child;
  // Neither an exception nor a return may lead the child into its parent's destructors.
  int code = 0;
  const Status thrown = catching([&] {
    code = body();
    return Status();
  });
  _exit(thrown ? code : finish(thrown));
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

int wait_for_exit(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return shell_status(status);
}

Result<pid_t> start_service(const std::function<Status(const Ready&)>& body, int kept) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return os::io_error(errno, "cannot make a pipe");
  const os::Descriptor reading(ends[0]);
  os::Descriptor writing(ends[1]);
  auto child = fork_running([&] { return serve_and_report(body, std::move(writing), kept); });
  if (!child) return child;
  writing = os::Descriptor();

  const std::string report = read_to_end(reading.get());
  if (!report.empty() && static_cast<Code>(report.front()) == Code::kOk) return child;
  const int status = wait_for_exit(*child);
  if (!report.empty()) return Status(static_cast<Code>(report.front()), report.substr(1));
  return Status(Code::kInterrupted,
                "the coordinator ended with status " + std::to_string(status) +
                    " while starting; if memory ran out, `spillway plan` shows what fits");
}

void redirect_to_null(std::initializer_list<int> streams) {
  const os::Descriptor null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : streams) dup2(null.get(), stream);
}

std::vector<pid_t> own_children() {
  std::vector<pid_t> children = numbered_entries("/proc");
  // A /proc from another pid namespace numbers processes differently.
  std::error_code unreadable;
  if (std::filesystem::read_symlink("/proc/self", unreadable) != std::to_string(getpid()))
    return {};
  std::erase_if(children, [self = getpid()](pid_t pid) { return lineage_of(pid).parent != self; });
  return children;
}

}  // namespace spillway::tools
