#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "iouring/device/transfer.hpp"
#include "iouring/files/spill_files.hpp"
#include "iouring/format/record.hpp"
#include "iouring/spill_store.hpp"

namespace spillway::iouring {

// Turns queued reads into few large transfers, and verifies what they bring.
class ReadQueue {
 public:
  ReadQueue(const Directories& directories, SpillFiles& files, TransferPool& pool)
      : directories_(directories), files_(files), pool_(pool) {}

  void read(const Location& from, std::string_view name, std::uint64_t block_size,
            std::uint64_t first_frame, std::span<std::byte> into, SpillStore::Done done);

  // Starts as many transfers as the pool has room for.
  void dispatch();
  bool has_callbacks_due() const { return !finished_.empty(); }
  void run_callbacks();

 private:
  struct Job {
    Location from;
    std::string name;
    std::uint64_t block_size = 0;
    std::uint64_t next_frame = 0;
    std::span<std::byte> unplanned;
    SpillStore::Done done;
    std::uint64_t frames_left = 0;
    Status status;
  };
  struct Piece {
    std::shared_ptr<Job> job;
    FramePlace place;
    std::span<std::byte> into;
  };

  void fill_window();
  std::vector<Piece> take_neighbours();
  void start(std::vector<Piece> pieces);
  Status receive(const Piece& piece, const Transfer& transfer);
  void finish(const Piece& piece, const Status& status);

  const Directories& directories_;
  SpillFiles& files_;
  TransferPool& pool_;
  RecordCodec codec_;
  std::deque<std::shared_ptr<Job>> waiting_;
  std::deque<Piece> window_;  // The oldest waiting frames, in the order of the disk.
  std::vector<std::shared_ptr<Job>> finished_;
};

}  // namespace spillway::iouring
