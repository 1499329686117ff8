#pragma once

#include <deque>
#include <vector>

#include "iouring/device/transfer.hpp"
#include "iouring/files/spill_files.hpp"
#include "iouring/format/record.hpp"
#include "iouring/request.hpp"

namespace spillway::iouring {

// Turns queued reads into few large transfers, and verifies what they bring.
class ReadQueue {
 public:
  ReadQueue(const Directories& directories, SpillFiles& files, TransferPool& pool)
      : directories_(directories), files_(files), pool_(pool) {}

  void read(ReadRequest& job);

  // Starts a few transfers, and says whether it could start more.
  bool dispatch();

 private:
  struct Piece {
    ReadRequest* job;
    FramePlace place;
    std::span<std::byte> into;
  };

  void fill_window();
  // False if the oldest has to wait.
  bool start_next();
  void open_next_files();
  // Of the oldest piece, which one transfer can bring with it.
  std::deque<Piece>::const_iterator end_of_neighbours() const;
  void start(std::vector<Piece> pieces, TransferPool::Kind kind, int fd);
  Status receive(const Piece& piece, const Transfer& transfer);
  void finish(const Piece& piece, const Status& status);

  const Directories& directories_;
  SpillFiles& files_;
  TransferPool& pool_;
  RecordCodec codec_;
  std::deque<ReadRequest*> waiting_;
  std::deque<Piece> window_;  // The oldest waiting frames, in the order of the disk.
};

}  // namespace spillway::iouring
