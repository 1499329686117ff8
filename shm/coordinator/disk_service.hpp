#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "iouring/spill_store.hpp"
#include "shm/segment/deadline.hpp"
#include "shm/store/jobs.hpp"

namespace spillway::coordinator {

// Carries the segment's queues and transit cells to the disk, and the results back. The books are
// read and changed under the lock, and the disk is called outside it.
class DiskService {
 public:
  DiskService(const segment::Segment& segment, std::unique_ptr<iouring::SpillStore> disk);

  // Enters results in the books, and takes on what is newly queued.
  Status exchange(store::Lock& lock, const segment::Patience& patience);
  // Without the lock: starts what was taken on, and collects results.
  void drive();

  bool has_results() const { return !results_.empty(); }
  int event_fd() const { return disk_->event_fd(); }

 private:
  // Keeps the figures for one direction.
  class Meter {
   public:
    explicit Meter(segment::DiskTraffic& traffic) : traffic_(traffic) {}
    segment::Clock::time_point start();
    void finish(segment::Clock::time_point started, std::uint64_t blocks, std::uint64_t bytes,
                bool succeeded);
    std::uint64_t under_way() const { return under_way_; }

   private:
    segment::DiskTraffic& traffic_;
    std::uint64_t under_way_ = 0;
    segment::Clock::time_point counted_until_;
  };

  using Entry = std::function<void(store::Locked&)>;

  void take_write(store::Locked& locked, store::Id id);
  void take_read(store::Locked& locked, store::Id id);
  bool is_in_transit(store::Id block) const;
  void take_transit(store::Locked& locked, std::size_t cell);
  void take_transit_read(store::Locked& locked, std::size_t cell);
  void take_transit_write(store::Locked& locked, std::size_t cell);
  void take_stream_start(std::size_t cell);
  // `enter` runs under the lock, and only if the cell's worker still waits.
  void finish_transit(std::size_t cell, const Status& result, Entry enter = {});
  void note_failure(const Status& failure, bool writing);
  void publish_statistics();

  const segment::Segment& segment_;
  Meter writes_;
  Meter reads_;
  std::vector<std::function<void()>> to_start_;
  std::deque<Entry> results_;
  // A write counts only if it is its block's latest: the block may have moved, or been replaced.
  std::unordered_map<store::Id, std::uint64_t> latest_write_;
  std::uint64_t write_count_ = 0;
  std::uint64_t earlier_submissions_;
  std::uint64_t ended_transfers_ = 0;
  std::array<bool, segment::kMaxTransitCells> transit_under_way_{};
  segment::Clock::time_point next_warning_;
  std::unique_ptr<iouring::SpillStore> disk_;
};

}  // namespace spillway::coordinator
