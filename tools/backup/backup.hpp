#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "iouring/spill_options.hpp"
#include "spillway/options.hpp"

namespace spillway::tools {

struct BackupOptions {
  std::string destination = {};
  AttachOptions attach = {};  // Its `interrupted` is asked throughout.
  // The directory of a store that is not running, in place of `attach.store`.
  std::string persist = {};
  std::vector<std::string> spill_directories = {};  // Where that one's others have moved to.
  bool skip_damaged = false;

  std::function<void(double)> on_flush_progress = {};  // Each from 0 to 1.
  std::function<void(double)> on_copy_progress = {};
  std::function<void(std::string_view name, const Status& reason)> on_damage = {};
  std::function<int(int fd)> sync = iouring::sync_to_device;
};

struct BackupReport {
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;
  std::uint64_t damaged = 0;  // These were left out.
};

// Makes a new or empty directory a store of its own, with each name as it was at a flush or later.
// It is durable on success. A failure leaves the directory as it was, and a kill leaves one that
// does not open. Fails with kCorrupt if a block is damaged, once all have been looked at.
Result<BackupReport> back_up(const BackupOptions& options);

}  // namespace spillway::tools
