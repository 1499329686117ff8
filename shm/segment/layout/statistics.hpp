#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "shm/segment/layout/latency_histogram.hpp"
#include "shm/segment/layout/records.hpp"

// Figures for reports and logs. No decision about memory depends on them.
namespace spillway::segment {

// Has one writer at a time, the lock's holder or the coordinator, so it needs no locked add.
class Counter {
 public:
  operator std::uint64_t() const { return value_.load(std::memory_order_relaxed); }
  void set(std::uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  void add(std::uint64_t amount = 1) { set(*this + amount); }
  void add_among_other_writers(std::uint64_t amount = 1) {
    value_.fetch_add(amount, std::memory_order_relaxed);
  }
  // Among other writers too. Returns what it was.
  std::uint64_t raise_to(std::uint64_t value) {
    std::uint64_t was = *this;
    while (was < value && !value_.compare_exchange_weak(was, value, std::memory_order_relaxed)) {
    }
    return was;
  }

 private:
  std::atomic<std::uint64_t> value_;
};

// Reports publish these buckets.
using LatencyHistogram = BasicLatencyHistogram<Counter, 8, 320>;
using LatencyTotals = BasicLatencyHistogram<std::uint64_t, 8, 320>;

// Figures that each worker adds to are kept so many times over, by its slot, so that workers seldom
// share a cache line.
inline constexpr std::size_t kStripes = 32;

struct DiskTraffic {
  LatencyHistogram latency;  // Of whole blocks.
  Counter blocks;
  Counter bytes;
  Counter busy_ns;
  Counter errors;
};

// These two are for store/statistics/disk_traffic.hpp.
struct alignas(64) ReadStripe {
  DiskTraffic traffic;
  Counter shared_ns;  // Others have counted so much of its time, which it has yet to leave out.
};
struct FrameTimes {
  Hint<Id> draft;
  Hint<std::uint64_t> ns;
  Hint<std::uint64_t> until_ns;
};

// How workers get at the spill files. A coordinator sets it as it starts.
struct alignas(64) DiskAccess {
  Counter reads_are_direct;
  // Of a persistent store's directory, whose path may lead elsewhere in a worker's container.
  Counter data_device;
  Counter data_inode;
  std::atomic<bool> socket_wanted;  // Set by a worker that cannot see them.
};

struct DiskStatistics {
  DiskTraffic writes;    // Its errors include those for lack of room.
  Counter write_faults;  // And these do not.
  DiskTraffic reads;  // Errors, and what an upgrade has carried over. The rest is in the stripes.
  std::array<ReadStripe, kStripes> read_stripes;
  std::array<FrameTimes, 1024> frame_times;
  alignas(64) Counter last_read_tick;
  alignas(64) Counter pending_writes;
  Counter write_submissions;
  Counter used_bytes;
  Counter limit_bytes;
  Counter given_limit;      // --spill-limit, or 0. The next coordinator inherits it, as `compress`.
  Counter evict_when_full;  // And this.
  Counter failed_directories;
  Counter direct;
  Counter compress;
  Words<2> backend;
  std::atomic<Code> last_write_code;
  Words<64> last_error;  // Of that write, for the workers that waited for it.
  // For reports: the latest write that found no room, and the latest other failure of any transfer.
  Words<64> last_full;
  Counter last_full_at;  // Unix milliseconds, as all times here.
  Words<64> last_fault;
  Counter last_fault_at;
};

// Groups whose records have gone; see store/statistics/group_history.hpp. Written under the lock.
// Those that have lost blocks are in a second ring, so that the others do not push them out.
struct EmptiedGroups {
  static constexpr std::size_t kRing = 128;

  struct Row {
    GroupHistory history;
    Hint<Level> level;
    Words<32> name;
  };

  std::array<Counter, 2> kept;
  std::array<Hint<std::uint32_t>, 2 * kRing> hashes;  // 0 in a free row.
  std::array<Row, 2 * kRing> rows;
};

enum class Event : std::uint8_t { kStored, kEvicted, kSpilled, kDropped };
inline constexpr std::size_t kEventKinds = 4;

// The first few events of a kind since the coordinator last logged, and a count of all. Once the
// samples are taken an event costs two additions, which is the logs' rate limit.
struct EventDigest {
  struct Sample {
    std::uint64_t size;
    std::uint64_t pool_free;
    std::uint32_t name_length;
    Words<32> name;
  };

  alignas(64) std::atomic<bool> wanted;  // Set by the coordinator, from its log level.
  Counter sampled;
  alignas(64) Counter count;
  Counter bytes;
  std::array<Sample, 4> samples;
};

// The failed calls of one kind and reason; see store/statistics/failures.hpp. Any worker writes it,
// without the lock, as that may be what it failed to get.
struct FailureCounts {
  struct Account {
    Counter at;
    std::atomic<std::int64_t> pid;
    Words<16> command;
    Words<160> message;
    std::array<Counter, 4> room;  // That the store had then; see store/statistics/failures.cpp.
  };

  std::atomic<std::uint64_t> count;
  std::atomic<std::uint64_t> logged;  // The coordinator raises it to the count.
  // A writer claims the account that is not shown, fills it, and then shows it. So a kill tears
  // nothing, and the claim lapses.
  std::atomic<std::uint64_t> claimed_at;
  std::atomic<std::uint64_t> accounts_shown;
  std::array<Account, 2> accounts;
};
inline constexpr std::size_t kOperations = 4;
inline constexpr std::size_t kFailureReasons = 6;

struct Statistics {
  Logged<std::uint64_t> puts;
  Logged<std::uint64_t> evictions;
  Logged<std::uint64_t> drops;
  Counter refusals;
  Counter compactions;
  Counter compacted_bytes;
  Counter reaped_workers;
  Counter lock_takeovers;
  Counter coordinator_starts;
  Counter expirations;
  Counter disk_evictions;
  std::array<EventDigest, kEventKinds> events;
  Counter last_drop_at;
  Counter last_disk_eviction_at;
  EmptiedGroups emptied_groups;
  // By the name's hash: how many blocks of groups were lost and not put again. Under the lock.
  std::array<Hint<std::uint8_t>, 256 * 1024> lost_names;
  Words<64> restart_flags;  // Written by a coordinator as it starts.
  DiskAccess disk_access;
  DiskStatistics disk;
  std::array<FailureCounts, kOperations * kFailureReasons> failures;
};

}  // namespace spillway::segment
