#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <unordered_set>
#include <vector>

#include "iouring/files/directories.hpp"

namespace spillway::iouring {

// Syncs spill files, and once for each the directories that lead to it. Thread-safe.
class Durability {
 public:
  Durability(const Directories& directories, std::function<int(int)> sync)
      : directories_(directories), sync_(std::move(sync)) {}

  Status make_durable(std::span<const std::uint32_t> files);
  // Those that were gone or failed to sync. The kernel reports a failed write-back only once, so a
  // later sync says nothing of their bytes. It never waits for the disk.
  std::vector<std::uint32_t> take_unsound();
  // These are as in SpillStore.
  bool has_failed(std::uint32_t file);
  Status write_again(std::uint32_t file, const std::function<void()>& on_progress);

 private:
  Status sync(int fd, const std::string& path) const;

  const Directories& directories_;
  const std::function<int(int)> sync_;
  std::mutex mutex_;
  std::unordered_set<std::uint32_t> reachable_;  // Files whose directory entries are durable.
  std::unordered_set<std::uint32_t> failed_;
  std::unordered_set<std::uint32_t> reported_gone_;
  std::mutex unsound_mutex_;
  std::vector<std::uint32_t> unsound_;
};

}  // namespace spillway::iouring
