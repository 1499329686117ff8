#pragma once

#include <sched.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "tools/bench/latency.hpp"

// Times the holds of a store's lock from outside, by polling its word, so the store pays nothing
// for being measurable. A hold includes any time that its holder spent off the CPU.
namespace spillway::bench {

class LockWatch {
 public:
  // The word was read, `step` after the reading before.
  void saw(std::uint64_t word, Duration step);
  // How much of the time the watcher was itself off the CPU. No hold includes that time.
  double blind_share() const { return seconds(blind_) / seconds(total_); }

  Latencies holds = {};

 private:
  std::uint64_t holder_ = 0;
  Duration held_ = {};
  Duration blind_ = {};
  Duration total_ = {};
};

int usable_cpus();

// Keeps this thread, and every process that it starts, off one CPU. Start the store after this: a
// coordinator that took the watcher's CPU would hold the lock unseen.
class LockWatcher {
 public:
  LockWatcher();
  LockWatcher(const LockWatcher&) = delete;
  LockWatcher& operator=(const LockWatcher&) = delete;
  ~LockWatcher();

  // Runs each job in a process of its own, and watches from that CPU until all have returned.
  LockWatch watch(const std::string& store, std::span<const std::function<void()>> jobs) const;

 private:
  cpu_set_t before_ = {};
  cpu_set_t reserved_ = {};
};

}  // namespace spillway::bench
