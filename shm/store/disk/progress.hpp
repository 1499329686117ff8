#pragma once

#include <cstdint>
#include <string>

#include "shm/store/transactions/lock.hpp"

// Whether the coordinator is getting on with the job that a worker waits for. Its queues are served
// in order, so a job advances when it, or the oldest job of its queue, does. Others finishing do
// not count: a job that hangs is soon the oldest. None of this needs the lock.
namespace spillway::store {

struct Job {
  enum class Kind : std::uint8_t {
    kByCondition,  // Whatever the block's condition calls for: a spill, a restore or a placement.
    kRead,
    kOpening,  // Of a spill file, for a worker that cannot see it.
    kWrite,
    kDiscard,
    kPlacement,
  };
  Kind kind = Kind::kByCondition;
  Id block = kNil;  // For a write, none means the victims of a request that goes first.
};

// When a frame of a large block has been written or read.
void note_progress_of(const Segment& segment, Id block);

class ProgressWatch {
 public:
  ProgressWatch(const Segment& segment, Job job) : segment_(segment), job_(job) { advanced(); }

  // Since the last call.
  bool advanced();
  Job::Kind kind() const;
  // Completes "waiting for".
  std::string describe() const;

 private:
  const Segment& segment_;
  Job job_;
  std::uint64_t queue_ = 0;
  std::uint64_t own_ = 0;
  Id moving_ = kNil;
  std::uint64_t moved_ = 0;
};

// What completes "waiting for", when the coordinator does not get on with a job.
std::string describe_coordinator(const Segment& segment, const std::string& job);

}  // namespace spillway::store
