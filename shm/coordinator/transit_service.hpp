#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "shm/coordinator/disk_lane.hpp"
#include "shm/coordinator/write_budget.hpp"

namespace spillway::coordinator {

// The coordinator's end of the transit cells: turns each into a batch, and answers it.
class TransitService {
 public:
  // Copies that nobody wants any more are added to `unwanted`.
  TransitService(const segment::Segment& segment, WriteLane& writes, WriteBudget& budget,
                 std::vector<iouring::Location>& unwanted)
      : segment_(segment), writes_(writes), budget_(budget), unwanted_(unwanted) {}

  // Under the lock. take() returns how many blocks it took on.
  std::uint32_t take(store::Locked& locked, std::size_t cell);
  void answer(store::Locked& locked, const WriteBatch& batch);

 private:
  // A stream's file is entered in the books before any frame is written. When a frame fails there,
  // the stream moves to a copy in another directory, and the frame is tried again.
  enum class State : std::uint8_t { kIdle, kInBatch, kMakingFile };
  struct Work {
    State state = State::kIdle;
    std::uint8_t failures = 0;
    std::uint32_t failed_file = 0;
    Status failure;
  };

  bool is_awaited(std::size_t cell) const;
  bool any_cell_of(store::Id block, State state) const;
  void take_write(store::Locked& locked, std::size_t cell);
  void enter_stream_file(store::Locked& locked, std::size_t cell, const WriteBatch::Job& job);
  bool may_move_stream(std::size_t cell, const iouring::WriteRequest& failed) const;
  void complete(std::size_t cell, const Status& result);

  const segment::Segment& segment_;
  WriteLane& writes_;
  WriteBudget& budget_;
  std::vector<iouring::Location>& unwanted_;
  std::array<Work, segment::kMaxTransitCells> work_;
};

}  // namespace spillway::coordinator
