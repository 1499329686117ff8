#include "iouring/files/packs.hpp"

#include <algorithm>

namespace spillway::iouring {

Awaited<Packs::Borrowed> Packs::borrow(std::size_t directory, bool repacking,
                                       std::uint64_t needed) {
  Line& line = lines_[2 * directory + (repacking ? 1 : 0)];
  for (;;) {
    Pack& pack = line.current;
    if (pack.file != 0 && pack.end < size_ && pack.end + needed <= kPackSize) {
      const Awaited<int> fd = files_.borrow(pack.file, SpillFiles::Access::kWrite);
      if (!fd) return std::nullopt;
      if (*fd) {
        if (pack.end + needed > size_ / 2) order_successor(line, directory);
        return Borrowed{&pack, **fd};
      }
    }
    files_.remove_if_empty(std::exchange(pack, {}).file);
    order_successor(line, directory);
    if (!line.successor) return std::nullopt;
    const Result<std::uint32_t> next = *line.successor;
    line.successor.reset();
    if (!next) return next.status();
    pack = {*next, 0};
  }
}

void Packs::order_successor(Line& line, std::size_t directory) {
  if (line.successor || std::exchange(line.making, true)) return;
  // With room for the last transfer, and for the size to rise meanwhile.
  const std::uint64_t length = std::min(kPackSize, round_up(size_ + size_ / 4, kFrameSize));
  maker_.create(directory, length, [&line](const Result<std::uint32_t>& file) {
    line.making = false;
    line.successor = file;
  });
}

void Packs::close(std::uint32_t file) {
  for (Line& line : lines_) {
    if (line.current.file == file) line.current.end = kPackSize;
  }
}

void Packs::drop_needless_successors() {
  for (Line& line : lines_) {
    if (!line.successor) continue;
    // A failure that no write has waited for says nothing of the next one's chances.
    if (*line.successor && files_.has(line.current.file)) continue;
    if (*line.successor) files_.remove_if_empty(**line.successor);
    line.successor.reset();
  }
}

}  // namespace spillway::iouring
