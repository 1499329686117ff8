#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "iouring/files/directories.hpp"

namespace spillway::iouring {

// Gives dead space back on a thread of its own, because punching and unlinking wait for the disk.
class Reclaimer {
 public:
  // Signals `event_fd` whenever collect() has news.
  Reclaimer(const Directories& directories, int event_fd)
      : directories_(directories), event_fd_(event_fd) {}
  // Finishes the removals. Holes not yet punched are left to the next adoption.
  ~Reclaimer();
  Status start();

  // `charged` comes back as Outcome::freed if the hole could be made.
  void punch(std::uint32_t file, std::uint64_t begin, std::uint64_t end, std::uint64_t charged);
  // The last chore for this file.
  void remove(std::uint32_t file);

  struct Outcome {
    std::uint32_t file = 0;
    std::uint64_t freed = 0;
    bool removed = false;
    Status status;
    std::uint64_t unfreed = 0;
  };
  std::vector<Outcome> collect();

  // While this is set it lingers less, and small holes come back as unfreed.
  void hurry(bool hurried) { hurried_ = hurried; }
  bool is_at_work() const { return collected_ != given_; }
  // Stands for all chores given so far.
  std::uint64_t ticket() const { return given_; }
  std::uint64_t collected() const { return collected_; }
  // Whether they have been done and collected. If not, the thread stops lingering.
  bool expedite(std::uint64_t ticket);

 private:
  struct Chore {
    std::uint32_t file;
    std::uint64_t begin;
    std::uint64_t end;
    std::uint64_t charged;
    bool remove;
  };

  void give(const Chore& chore);
  void run();
  std::vector<Chore> next_batch();
  Outcome reclaim(std::span<const Chore> of_one_file);
  bool stopping();

  const Directories& directories_;
  const int event_fd_;
  std::uint64_t given_ = 0;
  std::uint64_t collected_ = 0;
  std::thread thread_;
  std::atomic<bool> hurried_ = false;
  std::chrono::nanoseconds hole_time_{};  // A moving average, for the thread alone.

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Chore> chores_;
  std::vector<Outcome> outcomes_;
  std::uint64_t finished_ = 0;
  bool expedited_ = false;
  bool stopping_ = false;
};

}  // namespace spillway::iouring
