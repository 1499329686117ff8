#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <unordered_set>

#include "iouring/files/directories.hpp"
#include "iouring/files/spill_files.hpp"

namespace spillway::iouring {

// Syncs spill files, and once for each the directories that lead to it. Thread-safe.
class Durability {
 public:
  Durability(const Directories& directories, SpillFiles& files, std::function<int(int)> sync)
      : directories_(directories), files_(files), sync_(std::move(sync)) {}

  // These are as in SpillStore.
  Status make_durable(std::span<const std::uint32_t> files);
  bool has_failed(std::uint32_t file);
  Status write_again(std::uint32_t file, const std::function<void()>& on_progress);

 private:
  Status sync(int fd, const std::string& path) const;

  const Directories& directories_;
  SpillFiles& files_;
  const std::function<int(int)> sync_;
  std::mutex mutex_;
  std::unordered_set<std::uint32_t> reachable_;  // Files whose directory entries are durable.
  std::unordered_set<std::uint32_t> failed_;
  std::unordered_set<std::uint32_t> reported_gone_;
};

}  // namespace spillway::iouring
