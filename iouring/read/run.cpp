#include "iouring/read/run.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace spillway::iouring {

bool Run::is_cached(std::uint64_t offset) const {
  const auto system_page = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  void* page = ::mmap(nullptr, 1, PROT_READ, MAP_SHARED, file_.fd.get(),
                      static_cast<off_t>(round_down(offset, system_page)));
  if (page == MAP_FAILED) return false;
  unsigned char state = 0;
  ::mincore(page, 1, &state);
  ::munmap(page, 1);
  return (state & 1U) != 0;
}

void Run::fetch(std::uint64_t begin, std::span<std::byte> buffer) {
  const iovec into{buffer.data(), buffer.size()};
  const ssize_t count = read_call(file_.fd.get(), &into, 1, static_cast<off_t>(begin));
  begin_ = begin;
  fetched_ = buffer.first(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
}

bool Run::read_frame(std::uint32_t file, const FramePlace& place,
                     std::span<std::byte> frame) const {
  if (file != id_) return false;
  if (place.offset < begin_ || place.end() > begin_ + fetched_.size())
    return iouring::read_frame(file_, place, frame).ok();
  std::copy_n(fetched_.data() + (place.payload_offset() - begin_), place.payload_room,
              frame.data());
  const std::span header = fetched_.subspan(place.offset - begin_, header_size(place.name));
  return RecordCodec().decode(place, header, frame, place.payload_room).ok();
}

}  // namespace spillway::iouring
