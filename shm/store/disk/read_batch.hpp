#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>

#include "iouring/read/direct_reads.hpp"
#include "shm/store/disk/jobs.hpp"

namespace spillway::store {

// Blocks that one thread is about to read in turn. It keeps the disk ahead of that thread, with one
// request for each run of neighbours. It only saves time: whatever goes wrong here, read_copy()
// reads the block in the ordinary way, and says why that fails. Needs no lock and no pins.
class ReadBatch {
 public:
  // For a long run, filling the page cache takes longer than the disk does.
  enum class LongRuns : std::uint8_t { kFillTheCache, kBypassTheCache };

  ReadBatch(const Segment& segment, const segment::WaitLimit& wait_limit, LongRuns long_runs)
      : segment_(segment), wait_limit_(wait_limit), long_runs_(long_runs) {}

  void add(std::span<const Id> ids);
  // The block that comes next, or so many after that, or kNil.
  Id peek(std::size_t after = 0) const {
    return position_ + after < added_ ? blocks_[after + (position_ == 0 ? 0 : 1)].id : kNil;
  }
  // Goes on to the next block, and returns it. It may wait for the disk.
  Id next();
  // Whether the disk will soon have nothing more to do.
  bool runs_low() const;

  // For the current block, with its frames in order. Says whether it has filled `frame`
  // with verified bytes.
  bool read_frame(Id id, const Location& location, const iouring::FramePlace& place,
                  std::span<std::byte> frame);

 private:
  struct Block {
    Id id = kNil;
    Location location;
  };
  // Whole pages of one file.
  struct Run {
    std::uint32_t file = 0;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    std::uint64_t last_position = 0;
    bool is_direct = false;  // It is in `direct_`.

    std::uint64_t size() const { return end - begin; }
    bool take_in(const Run& next);
  };
  enum class Start : std::uint8_t { kDirect, kThroughTheCache, kLater };

  void plan(const Location& location, std::uint64_t block_size);
  void start_runs();
  Start try_direct(const Run& run);
  void read_ahead(std::span<Run> runs);
  iouring::SharedFile open(std::uint32_t file, bool direct);
  void drop_first_run();

  const Segment& segment_;
  const segment::WaitLimit wait_limit_;
  const LongRuns long_runs_;
  std::deque<Block> blocks_;  // From the current one.
  std::uint64_t added_ = 0;
  std::uint64_t position_ = 0;  // The first block's position is 1.
  std::deque<Run> started_;
  std::deque<Run> unstarted_;
  std::uint64_t started_bytes_ = 0;
  std::uint64_t unstarted_bytes_ = 0;
  std::unique_ptr<iouring::DirectReads> direct_;
  bool cannot_open_ = false;  // So that the timeout is used up only once.
};

}  // namespace spillway::store
