#pragma once

#include <functional>
#include <vector>

#include "shm/store/disk/read_batch.hpp"
#include "shm/store/transactions/lock.hpp"

namespace spillway::coordinator {

// Reads the blocks for which a prefetch has made room, as one batch that grows while it is read.
class Prefetcher {
 public:
  Prefetcher(const segment::Segment& segment, segment::Tenure tenure,
             std::function<bool()> stopping)
      : segment_(segment), tenure_(tenure), stopping_(std::move(stopping)) {}

  bool has_work() const {
    return batch_.peek() != store::kNil || !segment_.control.read_queue.empty();
  }
  // Waits for the disk. A block that cannot be read stays there, and its reader learns why.
  Status restore_some();

 private:
  struct Restore {
    store::Id id = store::kNil;
    bool is_ours = false;  // Or else another has come first.
    bool succeeded = false;
  };

  std::vector<store::Id> list_more(const store::Locked& locked);
  // Returns the size of those that it has taken.
  std::uint64_t take_next(store::Locked& locked, std::vector<Restore>& restores) const;
  bool read(store::Id id);

  // It does not wait for its own socket.
  segment::WaitLimit for_files() const { return {Timeout::zero(), &stopping_}; }
  segment::WaitLimit for_the_lock() const { return {segment::Deadline::kSlice, &stopping_}; }

  const segment::Segment& segment_;
  const segment::Tenure tenure_;
  const std::function<bool()> stopping_;
  store::ReadBatch batch_{segment_, for_files(), store::ReadBatch::LongRuns::kBypassTheCache};
  store::Id last_listed_ = store::kNil;
};

}  // namespace spillway::coordinator
