#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <thread>

#include "iouring/spill_store.hpp"
#include "shm/coordinator/persist/catalog/catalog.hpp"
#include "shm/coordinator/persist/commit.hpp"
#include "shm/coordinator/persist/unsynced_copies.hpp"

namespace spillway::coordinator {

// Makes one commit at a time durable, on a thread of its own, because syncs wait for the disk.
class Committer {
 public:
  // Signals `event_fd` when collect() has news.
  Committer(iouring::Catalog& catalog, iouring::SpillStore& disk, int event_fd)
      : catalog_(catalog), disk_(disk), event_fd_(event_fd) {}
  // Finishes what it has begun.
  ~Committer();
  // Before it starts.
  void inherit(const segment::Segment& segment, const Inheritance& inheritance) {
    unsynced_.emplace(segment, disk_, inheritance);
  }
  Status start();

  bool busy() const { return busy_; }
  void submit(Commit commit);
  std::optional<Commit> collect();

 private:
  void run();
  Status carry_out(Commit& commit);
  Status append(const Commit& commit);

  iouring::Catalog& catalog_;
  iouring::SpillStore& disk_;
  const int event_fd_;
  std::optional<UnsyncedCopies> unsynced_;
  bool busy_ = false;
  std::thread thread_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::optional<Commit> submitted_;
  std::optional<Commit> ended_;
  bool stopping_ = false;
};

}  // namespace spillway::coordinator
