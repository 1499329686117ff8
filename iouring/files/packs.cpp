#include "iouring/files/packs.hpp"

#include <algorithm>

#include "shm/os/files.hpp"

namespace spillway::iouring {

Result<Packs::Pack*> Packs::hold(std::size_t directory, bool repacking, std::uint64_t needed) {
  Pack& pack = packs_[2 * directory + (repacking ? 1 : 0)];
  if (pack.file.fd && pack.end + needed <= size_) {
    // What is written to a deleted file would vanish with its descriptor.
    if (os::is_deleted(pack.file.fd->get())) files_.note_lost(pack.file.id);
    if (files_.hold_pack(pack.file.id)) return &pack;
  }
  pack = {};
  // With room for the size to rise meanwhile.
  const std::uint64_t length = std::min(kPackSize, round_up(size_ + size_ / 4, kFrameSize));
  Result<OpenFile> file = maker_.create(directory, std::max(length, needed));
  if (!file) return file.status();
  if (repacking) files_.note_repacked_into(file->id);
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
