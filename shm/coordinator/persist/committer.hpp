#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "iouring/catalog/catalog.hpp"
#include "iouring/spill_store.hpp"

namespace spillway::coordinator {

// A copy that no block has any more, but that the catalog may still list.
struct RetiredCopy {
  std::uint32_t shelf = 0;
  iouring::Location copy;
  std::uint64_t bytes = 0;  // Filled in by the saver.
};

// What a new coordinator has to settle between the segment and the catalog.
using Inheritance = std::vector<RetiredCopy>;

struct Commit {
  std::string records;
  std::vector<std::uint32_t> shelves;
  std::vector<std::uint32_t> files;  // That the records name.
  std::vector<RetiredCopy> frees;    // No record names them once these are durable.
  std::uint64_t written_bytes = 0;
  std::uint64_t blocks = 0;  // That are to last.
  bool ends_save = false;    // Then the catalog lists about as many.
  Status outcome;
};

// Makes one commit at a time durable, on a thread of its own, because syncs wait for the disk.
class Committer {
 public:
  // Signals `event_fd` when collect() has news.
  Committer(iouring::Catalog& catalog, iouring::SpillStore& disk, int event_fd)
      : catalog_(catalog), disk_(disk), event_fd_(event_fd) {}
  // Finishes what it has begun.
  ~Committer();
  Status start();

  bool busy() const { return busy_; }
  void submit(Commit commit);
  std::optional<Commit> collect();

 private:
  void run();

  iouring::Catalog& catalog_;
  iouring::SpillStore& disk_;
  const int event_fd_;
  bool busy_ = false;
  std::thread thread_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::optional<Commit> submitted_;
  std::optional<Commit> ended_;
  bool stopping_ = false;
};

}  // namespace spillway::coordinator
