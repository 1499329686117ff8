#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spillway/status.hpp"
#include "spillway/units.hpp"

namespace spillway::coordinator {

struct StopOptions {
  Timeout timeout = kDefaultTimeout;
  bool erase = false;  // A persistent store's directory, in place of a flush.
  std::function<void(double)> on_flush_progress = {};
};

// Removes a store of any layout version, whether or not its coordinator lives. A scratch store's
// spill files go with it. A persistent one is flushed, and stays as it is if that fails. Fails with
// kNoStore, kTimedOut, kPermissionDenied for all but its user and root, or as a flush does.
Status stop_store(std::string_view store, const StopOptions& options);
inline Status stop_store(std::string_view store, Timeout timeout = kDefaultTimeout) {
  return stop_store(store, {.timeout = timeout});
}

// What is unset stays as it is. A size is as the flag of that name, or alloc::kSelfSizing.
struct ResizeOptions {
  std::optional<std::uint64_t> memory = {};  // Of the default pool. The other becomes empty.
  std::optional<std::uint64_t> on_heap = {};
  std::optional<std::uint64_t> off_heap = {};
  std::optional<std::uint64_t> spill_limit = {};  // 0 for none.
  std::optional<bool> evict_when_full = {};
  Timeout timeout = kDefaultTimeout;
};

// Returns once a running store has its new sizes. Fails with kNoSpace, having changed nothing, if
// they do not fit. A shrink that is held up fails with kNoMemory, or kNoSpace if by the disk, and
// goes on when it can.
Status resize_store(std::string_view store, const ResizeOptions& options);

struct CheckReport {
  std::uint64_t blocks = 0;
  std::uint64_t disk_copies = 0;
  std::uint64_t disk_bytes = 0;
  bool totals_checked = false;        // Not if a large store changed while it was counted.
  std::vector<std::string> problems;  // Empty if the store is sound.
};

inline constexpr std::size_t kCopiesPerCheckPass = 1U << 20U;

// Verifies the ledger against the directory and the allocator, and every spilled checksum. Needs
// no coordinator and no worker slot. Workers go on meanwhile. Progress is told from 0 to 1.
Result<CheckReport> check_store(std::string_view store, Timeout timeout = kDefaultTimeout,
                                std::size_t copies_per_pass = kCopiesPerCheckPass,
                                const std::function<void(double)>& on_progress = {});

}  // namespace spillway::coordinator
