#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "spillway/export.hpp"
#include "spillway/options.hpp"

// What a store looks like from outside. Reports are read without the lock, so figures taken while
// workers run may be a transaction apart. Later releases may add fields.
namespace spillway {

struct BlockInfo {
  std::string name;
  std::string group;  // Empty for none.
  std::uint64_t size = 0;
  Level level = Level::kNone;
  TypeTag type = kRawBytes;
  bool in_memory = false;
  bool on_disk = false;  // Both can be true: cold blocks are written ahead of their eviction.
  bool owned = false;
  Timeout age = {};                 // Since its seal, to within a second.
  std::optional<Timeout> ttl = {};  // What remains of it.
};

struct PoolReport {
  std::uint64_t unified = 0;
  std::uint64_t storage_region = 0;
  std::uint64_t headroom = 0;
  std::uint64_t storage_used = 0;
  // The part of storage_used that is unsealed, being restored, or removed but still pinned.
  std::uint64_t in_flight = 0;
  std::uint64_t execution_used = 0;
  std::uint64_t free = 0;
  std::uint64_t active_tasks = 0;
  std::uint64_t backed = 0;  // The memory that it takes now.
  // The size that it was given, which `unified` exceeds while a shrink is held up. With none it
  // sizes itself, and `unified` is its ceiling.
  std::optional<std::uint64_t> given = {};
};

struct GroupReport {
  std::string name;            // Empty for the blocks in no group.
  Level level = Level::kNone;  // Of the block sealed last.
  std::uint64_t blocks = 0;
  std::uint64_t cached_blocks = 0;    // Those in memory.
  std::uint64_t expected_blocks = 0;  // 0 if not declared.
  std::uint64_t memory_bytes = 0;
  std::uint64_t disk_bytes = 0;
  // The rest goes on through a time with no blocks, and starts again when the group is removed.
  std::uint64_t lost_blocks = 0;     // Dropped, evicted from disk or found damaged.
  std::uint64_t missing_blocks = 0;  // Those of them that have not been put again. An estimate.
  std::optional<std::uint64_t> last_loss_age_seconds = {};
  std::uint64_t memory_hits = 0;
  std::uint64_t disk_hits = 0;
};

struct WorkerReport {
  std::uint32_t slot = 0;
  std::int64_t pid = 0;  // As the worker sees it, in its own pid namespace.
  std::string command;
  bool alive = false;      // False between its death and its reaping.
  std::uint64_t pins = 0;  // Blocks on which it has a view or a hold.
  std::uint64_t unsealed_bytes = 0;
  std::uint64_t tasks = 0;
  std::uint64_t execution_bytes = 0;
  std::uint64_t waits = 0;  // Since it attached.
  std::string waiting_for;  // Empty, "block", "memory", "disk" or "compaction".
  // In buffers that stand in for blocks with no room in a pool, which no pool is charged for.
  std::uint64_t private_bytes = 0;
  std::uint64_t pinned_bytes = 0;  // Of the pools. A block counts for each worker that pins it.
  bool stopped = false;            // By a signal or a debugger.
  // In the reader's pid namespace. Empty if it cannot be seen from there, nor `stopped` be told.
  std::optional<std::int64_t> local_pid = {};
  std::uint64_t removed_bytes = 0;  // The part of pinned_bytes that has been removed or replaced.
  bool holds_latch = false;         // It was changing a block without the lock at that instant.
};

// The calls of one kind that failed for one reason. A miss, a taken name or a bad argument is the
// caller's own affair, and does not count.
struct FailureReport {
  std::string operation;  // "put", "get", "task" or "other".
  std::string reason;     // "no_memory", "disk_full", "limit", "timeout", "io_error" or "corrupt".
  std::uint64_t count = 0;
  // Of the latest.
  std::uint64_t age_seconds = 0;
  std::int64_t pid = 0;
  std::string command = {};
  std::string message = {};
  // False once the latest is a minute old, or its cause has visibly gone.
  bool current = true;
};

struct GetCounts {
  std::uint64_t memory_hits = 0;
  std::uint64_t disk_hits = 0;
  std::uint64_t misses = 0;
};

// What a pool of another size would have done for the gets of a minute. These are estimates, and
// rates and shares are of all those gets, from 0 to 1.
struct SizingReport {
  struct Point {
    std::uint64_t pool_bytes = 0;
    double hit_rate = 0;  // From memory.
  };

  GetCounts gets;                 // Of the minute that ended with the latest get.
  std::uint64_t age_seconds = 0;  // Of that get.
  Pool pool = Pool::kOnHeap;      // The one that more memory would help most.
  std::vector<Point> curve;       // Rising. Empty before the first get.
  std::optional<Point> advised;   // The least size with nearly all the gain, if there is any.

  // The gets that no size would help.
  double absent_share = 0;      // The name was new, removed or expired.
  double disk_only_share = 0;   // The block's level has no memory.
  double unpromoted_share = 0;  // The pool had room, but the get left the block on disk.

  double ungrouped_share = 0;
  double hit_rate_without_groups = 0;  // At this size, if a block could evict its own group.
  std::string stale_group;             // One whose own old blocks keep newer ones out of memory.
};

struct LatencyReport {
  struct Bucket {
    std::uint64_t upper_ns = 0;  // Inclusive.
    std::uint64_t count = 0;
  };
  std::vector<Bucket> buckets;  // Rising, eight to a doubling, empty ones left out.
  std::uint64_t count = 0;
  std::uint64_t sum_ns = 0;
  std::uint64_t max_ns = 0;
};

// Since the store was created, across coordinator restarts.
struct CounterReport {
  std::uint64_t puts = 0;
  std::uint64_t memory_hits = 0;
  std::uint64_t disk_hits = 0;
  std::uint64_t misses = 0;
  std::uint64_t evictions = 0;  // Blocks pushed out of memory, drops included.
  std::uint64_t drops = 0;      // Evicted with no disk level, and so lost.
  std::uint64_t refusals = 0;   // Puts that found no room: in memory, on disk or under a limit.
  std::uint64_t compactions = 0;
  std::uint64_t compacted_bytes = 0;
  std::uint64_t reaped_workers = 0;
  std::uint64_t lock_takeovers = 0;
  std::uint64_t coordinator_starts = 0;
  std::uint64_t expirations = 0;     // Blocks removed at the end of their ttl or lease.
  std::uint64_t disk_evictions = 0;  // Blocks on disk that `--when-full evict` has dropped.
};

struct DiskReport {
  std::vector<std::string> directories;
  std::uint64_t failed_directories = 0;
  std::string backend;  // "io_uring" or "threads".
  bool direct = false;
  bool compress = false;
  std::uint64_t used_bytes = 0;
  std::uint64_t limit_bytes = 0;
  std::uint64_t spilled_blocks = 0;
  std::uint64_t spilled_bytes = 0;
  std::uint64_t restored_blocks = 0;  // Read back, into a pool or not.
  std::uint64_t restored_bytes = 0;
  std::uint64_t write_submissions = 0;
  std::uint64_t write_busy_ns = 0;  // Time with at least one write under way.
  std::uint64_t read_busy_ns = 0;
  std::uint64_t pending_writes = 0;
  std::uint64_t write_errors = 0;  // Not those that only found no room.
  std::uint64_t read_errors = 0;
  std::string last_error;
  LatencyReport write_latency;
  LatencyReport restore_latency;
  std::string when_full = {};  // "refuse" or "evict".
  std::optional<std::uint64_t> last_error_age_seconds = {};
  // Why the latest write found no room, under --spill-limit or on its volume.
  std::string last_full = {};
  std::optional<std::uint64_t> last_full_age_seconds = {};
  std::optional<std::uint64_t> last_eviction_age_seconds = {};
};

struct PersistenceReport {
  std::string directory;         // Empty for a scratch store.
  std::uint64_t unsaved_ms = 0;  // The age of the oldest change that is not durable, or 0.
  std::string error;             // Why the last save failed, if it did.
  std::string damage;            // What was wrong with the catalog when it was opened.
};

struct StoreReport {
  std::string store;  // "USER/NAME", fit for AttachOptions::store.
  std::string id;     // A UUID: tells this store from one of the same name elsewhere or earlier.
  std::uint32_t layout_version = 0;
  std::uint64_t uptime_seconds = 0;
  bool coordinator_alive = false;
  std::int64_t coordinator_pid = 0;
  std::optional<std::int64_t> lock_holder_pid;

  std::uint64_t segment_bytes = 0;
  std::uint64_t control_bytes = 0;  // The backed part of the control region.
  std::uint64_t user_memory_bytes = 0;
  bool huge_pages = false;
  std::uint64_t blocks = 0;
  std::uint64_t max_blocks = 0;
  std::uint64_t max_workers = 0;

  PoolReport on_heap;
  PoolReport off_heap;
  std::vector<GroupReport> groups;
  std::vector<WorkerReport> workers;
  CounterReport counters;
  DiskReport disk;
  std::string last_refusal;  // Why the latest refused put failed.

  // Estimates of how far the directory can grow: to max_blocks, or as far as /dev/shm and the
  // reader's cgroup allow if that is less.
  std::uint64_t most_blocks = 0;
  std::uint64_t most_control_bytes = 0;

  // The flags that `spillway serve` needs again to go on as it did, each after a blank.
  std::string restart_flags;

  PersistenceReport persistence;

  std::vector<FailureReport> failures;  // The most recent first.
  std::optional<std::uint64_t> last_drop_age_seconds;
  std::vector<std::string> lost_groups;  // The names of emptied_groups.
  bool coordinator_stopped = false;      // As for a worker.
  bool read_only = false;  // It is persistent, and its directory could not be written.

  // Those that have lost blocks and have none left, the latest first.
  std::vector<GroupReport> emptied_groups;
  // Each of these spans is up to 5 seconds shorter than its name says.
  GetCounts last_10_seconds;
  GetCounts last_minute;
  SizingReport sizing;
};

// The text of `spillway status --json`.
SPILLWAY_API std::string to_json(const StoreReport& report);

}  // namespace spillway
