#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "iouring/spill_store.hpp"
#include "shm/segment/sync/deadline.hpp"
#include "shm/store/transactions/lock.hpp"

namespace spillway::coordinator {

// Blocks and frames that were taken from the write queue under one hold of the lock. Its
// memory is used again and again.
struct WriteBatch {
  static constexpr std::size_t kMaxJobs = 128;

  // idle -> filled -> submitted <-> has results -> idle
  enum class State : std::uint8_t { kIdle, kFilled, kSubmitted, kHasResults };

  struct Job {
    enum class State : std::uint8_t { kUnderWay, kEnded, kRecorded };
    State state = State::kUnderWay;
    bool is_kept = false;  // See DiskService::write_kept().
    store::Id block = store::kNil;
    store::Id named = store::kNil;  // That block, or a frame's draft.
    bool moves_stream = false;
    iouring::WriteRequest request;
  };

  // The request has the name of `named`, and the caller fills in the rest.
  iouring::WriteRequest& add(const segment::Segment& segment, store::Id block, store::Id named);
  bool all_ended() const { return ended == jobs.size(); }

  State state = State::kIdle;
  std::uint16_t index = 0;  // In its pipeline.
  std::vector<Job> jobs;
  std::size_t ended = 0;
  std::uint64_t bytes = 0;  // Known once it is submitted.
  std::string names;
  iouring::RequestCounts counts;
  std::uint64_t frames_seen = 0;
  std::uint64_t number = 0;  // Rises with each that is opened.
  segment::Clock::time_point opened;
};

// The batches on their way to the disk, with their figures and their progress.
class WritePipeline {
 public:
  static constexpr std::size_t kMaxBatches = 128;

  explicit WritePipeline(const segment::Segment& segment);

  // Under the lock.
  bool has_room() const { return batches_in_use_ < kMaxBatches; }
  WriteBatch& open();
  // Once the results that it has are in the metadata.
  void mark_recorded(WriteBatch& batch);

  // Without it. `disk_moved`: since the last call, a write has ended or
  // space has come back.
  void submit(iouring::SpillStore& disk);
  void collect(bool disk_moved);

  std::deque<WriteBatch>& batches() { return batches_; }
  bool has_results() const;
  bool reads(std::span<const std::byte> bytes) const;
  std::uint64_t jobs_under_way() const;
  // Of the batches whose results are not all in the metadata.
  std::uint64_t bytes_under_way() const { return bytes_under_way_; }

 private:
  void note_failure(const Status& failure);
  void collect_results(WriteBatch& batch, segment::Clock::time_point now);

  const segment::Segment& segment_;
  segment::DiskTraffic& traffic_;
  std::deque<WriteBatch> batches_;  // Requests point into them, so they must not move.
  std::size_t batches_in_use_ = 0;
  std::uint64_t opened_count_ = 0;
  std::uint64_t bytes_under_way_ = 0;
  std::optional<segment::Clock::time_point> busy_since_;
  segment::Clock::time_point next_warning_;
};

}  // namespace spillway::coordinator
