#include "tests/torture/forked_reader.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "shm/os/descriptor.hpp"
#include "tests/torture/raise_soon.hpp"

namespace spillway::torture {
namespace {

// Empty if it is taken. The lock passes to a child, and no kill can leak it.
os::Descriptor take_seat(const std::string& seats, std::size_t number) {
  const std::string path = seats + "/seat-" + std::to_string(number);
  os::Descriptor seat(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (!seat) throw Failure("cannot open " + path);
  if (::flock(seat.get(), LOCK_EX | LOCK_NB) != 0) return {};
  return seat;
}

// A child that got no slot in time has its views revoked, and would fault. The kernel can tell.
bool is_readable(const View& view, int file) {
  return view.size() == 0 || ::pwrite(file, view.bytes().data(), 1, 0) == 1 || errno != EFAULT;
}

void read_as_child(Record& record, const Client& client, const std::deque<KeptView>& views,
                   int seat, Random random) {
  std::this_thread::sleep_for(std::chrono::microseconds(random.below(1000U << random.below(8))));
  for (const auto& [view, version] : views) {
    if (!is_readable(view, seat)) {
      ++record.revoked_views;
    } else if (version.matches(view.bytes(), view.type())) {
      ++record.inherited_views;
    } else {
      throw Failure("wrong bytes under an inherited view");
    }
  }
  if (random.one_in(2)) raise_soon(SIGKILL, random);
  for (std::uint64_t left = random.below(4); left > 0; --left) {
    const std::size_t index = random.below(kNames);
    const std::uint64_t mark = record.names[index].mark();
    record.judge_get(index, mark, client.get(block_name(index)));
  }
}

}  // namespace

void fork_reader(Record& record, const Client& client, const std::deque<KeptView>& views,
                 const std::string& seats, Random& random) {
  collect_readers();
  const os::Descriptor seat = take_seat(seats, random.below(kForkedReaders));
  if (!seat) return;

  const Random childs(random.next());
  const pid_t child = ::fork();
  if (child < 0) throw Failure("cannot fork");
  if (child > 0) return;
  try {
    read_as_child(record, client, views, seat.get(), childs);
  } catch (const std::exception& error) {
    record.report_failure(std::string("a forked reader: ") + error.what());
  }
  ::_exit(0);
}

bool no_reader_is_left(const std::string& seats) {
  for (std::size_t number = 0; number < kForkedReaders; ++number) {
    if (!take_seat(seats, number)) return false;
  }
  return true;
}

void collect_readers(const std::function<bool(pid_t)>& is_other) {
  for (;;) {
    siginfo_t ended{};
    ::waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid == 0 || (is_other && is_other(ended.si_pid))) return;
    ::waitpid(ended.si_pid, nullptr, 0);
    if (ended.si_status != (ended.si_code == CLD_EXITED ? 0 : SIGKILL))
      throw Failure("a forked reader crashed with status " + std::to_string(ended.si_status));
  }
}

}  // namespace spillway::torture
