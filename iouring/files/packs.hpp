#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "iouring/files/file_maker.hpp"
#include "iouring/files/spill_files.hpp"
#include "iouring/format/record.hpp"

namespace spillway::iouring {

// The packs that are being filled. Each directory has one for new records and one for repacked
// ones, which have shown that they live long. A pack's successor is made before it is needed.
class Packs {
 public:
  struct Pack {
    std::uint32_t file = 0;
    std::uint64_t end = 0;  // Where the next transfer goes.
  };

  Packs(std::size_t directories, SpillFiles& files, FileMaker& maker)
      : files_(files), maker_(maker), lines_(2 * directories) {}

  struct Borrowed {
    Pack* pack;
    int fd;
  };
  // One with room for `needed` bytes. The caller gives its file back.
  Awaited<Borrowed> borrow(std::size_t directory, bool repacking, std::uint64_t needed);
  void set_size(std::uint64_t bytes) { size_ = std::min(bytes, kPackSize); }
  // It takes no more writes.
  void close(std::uint32_t file);
  // With no write waiting. Removes the successors of packs that are gone, so that an empty store
  // has no files.
  void drop_needless_successors();

 private:
  struct Line {
    Pack current;
    Awaited<std::uint32_t> successor;
    bool making = false;
  };

  void order_successor(Line& line, std::size_t directory);

  SpillFiles& files_;
  FileMaker& maker_;
  std::vector<Line> lines_;
  std::uint64_t size_ = kPackSize;
};

}  // namespace spillway::iouring
