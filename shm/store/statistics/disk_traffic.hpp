#pragma once

#include <cstdint>

#include "shm/segment/sync/deadline.hpp"
#include "shm/store/transactions/lock.hpp"

// Counting transfers for reports, by the block, though a stream makes one for each frame. None of
// this needs the lock.
namespace spillway::store {

// One block that a thread reads from the disk, in one call or in many.
class BlockRead {
 public:
  BlockRead(const Segment& segment, Id slot) : segment_(segment), slot_(slot) {}

  // For a call that ends now.
  void count(std::uint64_t bytes, segment::Clock::time_point began);
  // Its latency is the time that those calls took. It may then be read again.
  void finish();

 private:
  const Segment& segment_;
  Id slot_;
  bool is_under_way_ = false;
  std::uint64_t ns_ = 0;
};

// A read or write that failed, other than for lack of room.
void note_disk_error(const Segment& segment, const Status& failure);

// For the coordinator: a draft's first frame is yet to come, or one of them has been written.
void forget_frames_of(const Segment& segment, Id draft);
void time_frame_of(const Segment& segment, Id draft, segment::Clock::time_point began,
                   segment::Clock::time_point ended);
// As that draft is sealed. Its latency is the time for which any of its frames was under way.
void finish_frames_of(const Segment& segment, Id draft);

}  // namespace spillway::store
