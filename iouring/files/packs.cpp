#include "iouring/files/packs.hpp"

#include <sys/stat.h>

#include <algorithm>

namespace spillway::iouring {

Result<Packs::Pack*> Packs::hold(std::size_t directory, bool repacking, std::uint64_t needed) {
  Pack& pack = packs_[2 * directory + (repacking ? 1 : 0)];
  if (pack.file.fd && pack.end < size_ && pack.end + needed <= kPackSize) {
    // What is written to a deleted file would vanish with its descriptor.
    if (struct stat found{}; fstat(pack.file.fd->get(), &found) == 0 && found.st_nlink == 0)
      files_.note_lost(pack.file.id);
    if (files_.hold_pack(pack.file.id)) return &pack;
  }
  pack = {};
  // With room for the last transfer, and for the size to rise meanwhile.
  const std::uint64_t length = std::min(kPackSize, round_up(size_ + size_ / 4, kFrameSize));
  Result<OpenFile> file = maker_.create(directory, length);
  if (!file) return file.status();
  pack.file = std::move(*file);
  return &pack;
}

void Packs::close(std::uint32_t file) {
  for (Pack& pack : packs_) {
    if (pack.file.id == file) pack = {};
  }
}

void Packs::close_those_gone() {
  for (Pack& pack : packs_) {
    if (pack.file.fd && !files_.written_length(pack.file.id)) pack = {};
  }
}

}  // namespace spillway::iouring
