#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "iouring/spill_store.hpp"
#include "shm/segment/deadline.hpp"
#include "shm/store/lock.hpp"

namespace spillway::coordinator {

// Blocks that were taken on under one hold of the lock, from a queue or from one transit cell. Its
// memory is used again and again.
template <typename Request>
struct Batch {
  static constexpr std::size_t kMaxJobs = segment::TransitCell::kMaxParts;

  // idle -> filled -> submitted <-> has results -> idle
  enum class State : std::uint8_t { kIdle, kFilled, kSubmitted, kHasResults };

  struct Job {
    enum class State : std::uint8_t { kUnderWay, kEnded, kRecorded };
    State state = State::kUnderWay;
    store::Id block = store::kNil;
    Request request;
  };

  // The request has its block's name, and the caller fills in the rest.
  Request& add(const segment::Segment& segment, store::Id block);
  bool all_ended() const { return ended == jobs.size(); }

  State state = State::kIdle;
  std::uint16_t index = 0;  // In its lane.
  std::optional<std::size_t> cell;
  bool is_traffic = true;  // Not if it only makes a file.
  std::vector<Job> jobs;
  std::size_t ended = 0;
  std::uint64_t bytes = 0;  // Known once it is submitted.
  std::string names;
  iouring::Tally tally;
  std::uint64_t frames_seen = 0;
  std::uint64_t number = 0;  // Rises with each that is opened.
  segment::Clock::time_point opened;
};

// The batches that go one way between memory and the disk, with their figures and their progress.
template <typename Request>
class DiskLane {
 public:
  using Batch = coordinator::Batch<Request>;
  static constexpr std::size_t kMaxQueueBatches = 128;  // Each transit cell may have one more.

  explicit DiskLane(const segment::Segment& segment);

  // Under the lock.
  bool has_room_for_queue() const { return queue_batches_ < kMaxQueueBatches; }
  Batch& open(std::optional<std::size_t> cell = {});
  // Once the results that it has are in the books.
  void mark_recorded(Batch& batch);

  // Without it. `disk_moved`: since the last call, a transfer of this lane's kind has ended or
  // space has come back.
  void submit(iouring::SpillStore& disk);
  void collect(bool disk_moved);
  void note_failure(const Status& failure);

  std::deque<Batch>& batches() { return batches_; }
  bool has_results() const;
  std::uint64_t jobs_under_way() const;
  // Of the batches whose results are not all in the books.
  std::uint64_t bytes_under_way() const { return bytes_under_way_; }
  bool is_busy() const { return busy_since_.has_value(); }

 private:
  void collect_results(Batch& batch, segment::Clock::time_point now);

  const segment::Segment& segment_;
  segment::DiskTraffic& traffic_;
  std::deque<Batch> batches_;  // Requests point into them, so they must not move.
  std::size_t queue_batches_ = 0;
  std::uint64_t opened_count_ = 0;
  std::uint64_t bytes_under_way_ = 0;
  std::optional<segment::Clock::time_point> busy_since_;
  segment::Clock::time_point next_warning_;
};

using WriteLane = DiskLane<iouring::WriteRequest>;
using WriteBatch = WriteLane::Batch;

}  // namespace spillway::coordinator
