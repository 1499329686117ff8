#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "iouring/device/work_queue.hpp"
#include "iouring/spill_store.hpp"
#include "shm/coordinator/persist/catalog/catalog.hpp"
#include "shm/coordinator/persist/commit.hpp"
#include "shm/coordinator/persist/unsynced_copies.hpp"

namespace spillway::coordinator {

// Makes one commit at a time durable, on a thread of its own, because syncs wait for the disk.
// Its destructor finishes the commit that was submitted.
class Committer {
 public:
  // Signals `event_fd` when collect() has news.
  Committer(iouring::Catalog& catalog, iouring::SpillStore& disk, int event_fd)
      : catalog_(catalog), disk_(disk), event_fd_(event_fd) {}
  // Before it starts.
  void inherit(const segment::Segment& segment, const Inheritance& inheritance) {
    unsynced_.emplace(segment, disk_, inheritance);
  }
  Status start() { return queue_.add_thread("catalog"); }

  bool busy() const { return busy_; }
  void submit(Commit commit);
  std::optional<Commit> collect();

 private:
  void run(Commit commit);
  Status carry_out(Commit& commit);
  Status append(const Commit& commit);

  iouring::Catalog& catalog_;
  iouring::SpillStore& disk_;
  const int event_fd_;
  std::optional<UnsyncedCopies> unsynced_;
  bool busy_ = false;

  std::mutex mutex_;
  std::optional<Commit> ended_;
  iouring::WorkQueue queue_;  // Last, so that its job ends before the rest goes.
};

}  // namespace spillway::coordinator
