#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "shm/segment/latency_histogram.hpp"
#include "shm/segment/records.hpp"

// Figures for reports and logs. No decision about memory depends on them.
namespace spillway::segment {

// Has one writer at a time, the lock's holder or the coordinator, so it needs no locked add.
class Counter {
 public:
  operator std::uint64_t() const { return value_.load(std::memory_order_relaxed); }
  void set(std::uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  void add(std::uint64_t amount = 1) { set(*this + amount); }

 private:
  std::atomic<std::uint64_t> value_;
};

// Reports publish these buckets.
using LatencyHistogram = BasicLatencyHistogram<Counter, 8, 320>;

struct DiskTraffic {
  Counter blocks;
  Counter bytes;
  Counter busy_ns;
  Counter errors;
  LatencyHistogram latency;
};

struct DiskStatistics {
  DiskTraffic writes;
  DiskTraffic reads;
  Counter pending_writes;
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
  Words<64> last_error;
};

enum class Event : std::uint8_t { kStored, kEvicted, kSpilled, kDropped, kRefused };
inline constexpr std::size_t kEventKinds = 5;

// The first few events of a kind since the coordinator last logged, and a count of all. Once the
// samples are taken an event costs two additions, which is the logs' rate limit.
struct EventDigest {
  struct Sample {
    std::uint64_t size;
    std::uint64_t pool_free;
    std::uint32_t name_length;
    Words<32> name;
  };

  std::atomic<bool> wanted;  // Set by the coordinator, from its log level.
  Counter count;
  Counter bytes;
  std::array<Sample, 4> samples;
};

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
  Words<96> last_refusal;
  Words<64> restart_flags;  // Written by a coordinator as it starts.
  DiskStatistics disk;
};

}  // namespace spillway::segment
