#include "bench/workloads/lock_watch.hpp"

#include <atomic>
#include <cerrno>

#include "shm/os/system_error.hpp"
#include "shm/segment/word_lock.hpp"
#include "tools/bench/processes.hpp"

namespace spillway::bench {
namespace {

// Longer than an interrupt, and far shorter than a time slice.
constexpr auto kLongestStep = std::chrono::microseconds(50);

cpu_set_t allowed_cpus() {
  cpu_set_t cpus = {};
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) {
    throw Error(os::system_error(Code::kIo, errno, "cannot read which CPUs may be used"));
  }
  return cpus;
}

void run_on(const cpu_set_t& cpus) {
  if (sched_setaffinity(0, sizeof cpus, &cpus) != 0) {
    throw Error(os::system_error(Code::kIo, errno, "cannot choose a CPU"));
  }
}

}  // namespace

void LockWatch::saw(std::uint64_t word, Duration step) {
  if (word != holder_) {
    if (holder_ != 0) holds.record(whole_nanoseconds(held_));
    holder_ = word;
    held_ = {};
  }
  total_ += step;
  (step > kLongestStep ? blind_ : held_) += step;
}

int usable_cpus() {
  const cpu_set_t cpus = allowed_cpus();
  return CPU_COUNT(&cpus);
}

LockWatcher::LockWatcher() : before_(allowed_cpus()) {
  if (usable_cpus() < 2) fail(Code::kInvalidArgument, "watching the lock takes two CPUs");
  int last = CPU_SETSIZE - 1;
  while (!CPU_ISSET(last, &before_)) --last;
  CPU_SET(last, &reserved_);
  cpu_set_t others = before_;
  CPU_CLR(last, &others);
  run_on(others);
}

LockWatcher::~LockWatcher() { sched_setaffinity(0, sizeof before_, &before_); }

LockWatch LockWatcher::watch(const std::string& store,
                             std::span<const std::function<void()>> jobs) const {
  const SharedPages page(sizeof(std::atomic<std::size_t>));
  auto& finished = *page.as<std::atomic<std::size_t>>();
  const std::vector<LockWatch> watches =
      collect_from_processes(jobs.size() + 1, [&](const Participant& member) {
        LockWatch seen;
        if (member.rank < jobs.size()) {
          member.await_start();
          jobs[member.rank]();
          ++finished;
          return seen;
        }
        run_on(reserved_);
        const auto watched = segment::Segment::open(store).value();
        member.await_start();
        auto last = Clock::now();
        do {
          const auto now = Clock::now();
          seen.saw(segment::holder_of(watched->control.lock), now - last);
          last = now;
        } while (finished < jobs.size());
        seen.saw(0, {});  // Ends a hold that is still open.
        return seen;
      });
  return watches.back();
}

}  // namespace spillway::bench
