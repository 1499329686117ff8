#pragma once

#include <deque>
#include <vector>

#include "iouring/files/directories.hpp"
#include "iouring/request.hpp"

namespace spillway::iouring {

// Reads and verifies the blocks that are to be repacked, with blocking calls.
class ReadQueue {
 public:
  ReadQueue(const Directories& directories, std::vector<Event>& events)
      : directories_(directories), events_(events) {}

  // They should come in the order of the files.
  void read(ReadRequest& job) { waiting_.push_back(&job); }
  bool empty() const { return waiting_.empty(); }
  // Reads those at the front that share a file.
  void step();

 private:
  const Directories& directories_;
  std::vector<Event>& events_;
  std::deque<ReadRequest*> waiting_;
};

}  // namespace spillway::iouring
