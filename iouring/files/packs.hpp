#pragma once

#include <cstdint>
#include <vector>

#include "iouring/files/file_maker.hpp"
#include "iouring/files/spill_files.hpp"
#include "iouring/format/record.hpp"

namespace spillway::iouring {

// The packs that are being filled. Each directory has one for new records and one for repacked
// ones, which have shown that they live long.
class Packs {
 public:
  struct Pack {
    OpenFile file;
    std::uint64_t end = 0;  // Where the next transfer goes.
  };

  Packs(std::size_t directories, SpillFiles& files, FileMaker& maker)
      : files_(files), maker_(maker), packs_(2 * directories) {}

  // One with room for `needed` bytes, which may be more than size(). The caller lets go of its
  // file.
  Result<Pack*> hold(std::size_t directory, bool repacking, std::uint64_t needed);
  std::uint64_t size() const { return size_; }
  void set_size(std::uint64_t bytes) { size_ = std::min(bytes, kPackSize); }
  // It takes no more writes.
  void close(std::uint32_t file);
  // Whoever deletes a file gets its space only once it is closed.
  void close_those_gone();

 private:
  SpillFiles& files_;
  FileMaker& maker_;
  std::vector<Pack> packs_;
  std::uint64_t size_ = kPackSize;
};

}  // namespace spillway::iouring
