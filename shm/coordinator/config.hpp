#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "alloc/sizing.hpp"
#include "iouring/spill_options.hpp"

namespace spillway::coordinator {

inline constexpr const char* kDefaultSpillDirectory = "/var/tmp";

// What is left unset takes its default in a new store, and stays as it is in an adopted one. A set
// value that differs from the adopted store's is refused, except in `spill`, which may change
// (but for its sub_directories, which stay). There a limit of 0 counts as unset.
struct StoreConfig {
  std::string store = {};                            // As in AttachOptions.
  std::optional<alloc::MemorySettings> memory = {};  // With none, the pools size themselves.
  std::optional<std::uint64_t> max_blocks = {};
  std::optional<std::uint64_t> max_workers = {};
  std::optional<std::uint64_t> unroll_threshold = {};  // 1 MiB.
  std::optional<double> unroll_growth = {};            // 1.5.
  std::optional<std::string> share_with = {};          // A Unix group's name or number.
  std::vector<std::string> spill_directories = {};
  iouring::SpillOptions spill = {};
  // Told what part of an earlier release's store is upgraded, from 0 to 1. False gives it up.
  std::function<bool(double)> on_upgrade_progress = {};
  std::function<bool(double)> on_reopen_progress = {};  // The same for a persistent store.
  std::string persist = {};  // The directory that keeps the store. Empty for scratch space.
  bool spill_compress_given = false;         // If not, a false `spill.compress` counts as unset.
  std::optional<bool> evict_when_full = {};  // Off. Like `spill`, it may change.
  std::string restart_flags = {};            // As in StoreReport.
  // They come from a variable or a file that is for any store, so a persistent one ignores them.
  bool spill_directories_are_scratch = false;
  // In place of segment::spare_memory(), so that tests can make memory short.
  std::function<std::int64_t()> spare_memory = {};

  std::vector<std::string> lasting_directories() const {
    return spill_directories_are_scratch ? std::vector<std::string>() : spill_directories;
  }
};

// A setting that a config has one way, and a store another.
struct Difference {
  std::string setting;
  std::string has;
  std::string asked;
};
Result<std::vector<Difference>> differences_from(std::string_view store, const StoreConfig& config);

// What a new store with this config would take.
struct StorePlan {
  alloc::CarveUp sizes;  // A pool that sizes itself has the ceiling that it would have now.
  std::uint64_t max_blocks = 0;
  std::uint64_t max_workers = 0;
  bool capped = false;               // If not, only memory limits the directory.
  std::uint64_t segment_bytes = 0;   // With user memory in use, and a capped directory full.
  std::uint64_t control_bytes = 0;   // Of those backed at start.
  std::uint64_t up_front_bytes = 0;  // Backed at start.
};

// Touches nothing. Fails with kInvalidArgument.
Result<StorePlan> plan_store(const StoreConfig& config);

}  // namespace spillway::coordinator
