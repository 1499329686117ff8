#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "shm/coordinator/disk_lane.hpp"

namespace spillway::coordinator {

// The coordinator's end of the transit cells: turns each into a batch, and answers it.
class TransitService {
 public:
  // Copies that nobody wants any more are added to `unwanted`.
  TransitService(const segment::Segment& segment, WriteLane& writes, ReadLane& reads,
                 std::vector<iouring::Location>& unwanted)
      : segment_(segment), writes_(writes), reads_(reads), unwanted_(unwanted) {}

  // Under the lock. take() returns how many blocks it took on.
  std::uint32_t take(store::Locked& locked, std::size_t cell);
  void answer(store::Locked& locked, const WriteBatch& batch);
  void answer(store::Locked& locked, const ReadBatch& batch);

  // Without it. Says whether it made or failed to make any, which take() has yet to enter.
  bool create_stream_files(iouring::SpillStore& disk);

 private:
  // A stream's file is entered in the books before any frame is written.
  enum class State : std::uint8_t { kIdle, kNeedsFile, kHasFile, kInBatch };
  struct Work {
    State state = State::kIdle;
    std::string name;
    Result<iouring::Location> file = iouring::Location{};
  };

  bool is_awaited(std::size_t cell) const;
  bool is_in_transit(store::Id block) const;
  void take_read(store::Locked& locked, std::size_t cell);
  void take_write(store::Locked& locked, std::size_t cell);
  void enter_stream_file(store::Locked& locked, std::size_t cell);
  void complete(std::size_t cell, const Status& result);

  const segment::Segment& segment_;
  WriteLane& writes_;
  ReadLane& reads_;
  std::vector<iouring::Location>& unwanted_;
  std::array<Work, segment::kMaxTransitCells> work_;
};

}  // namespace spillway::coordinator
