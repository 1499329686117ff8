#include <fcntl.h>

#include <algorithm>

#include "iouring/files/directories.hpp"
#include "iouring/format/record.hpp"
#include "iouring/spill_store.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

// Returns the count, which is short only at the end of the file, or -1.
ssize_t read_fully(int fd, std::span<std::byte> into, std::uint64_t offset) {
  std::size_t done = 0;
  while (done < into.size()) {
    const ssize_t count =
        pread(fd, &into[done], into.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return -1;
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return static_cast<ssize_t>(done);
}

}  // namespace

Status verify_copy(const std::vector<std::string>& directories, std::uint32_t sub_directories,
                   const Location& location, std::string_view name, std::uint64_t block_size) {
  if (Status valid = check_location(location, name, block_size); !valid) return valid;
  const auto layout = Directories::open(directories, sub_directories, std::nullopt);
  if (!layout) return layout.status();
  const auto file = layout->open_file(location.file, O_RDONLY);
  if (!file) return file.status();
  // Read-ahead would fill the page cache with other blocks, which direct I/O is there to avoid.
  posix_fadvise(file->get(), 0, 0, POSIX_FADV_RANDOM);

  const std::string path = layout->path_of(location.file);
  const std::size_t header = header_size(name);
  std::vector<std::byte> buffer(header + std::min(block_size, kFrameSize));
  const std::span record(buffer);
  RecordCodec codec;
  for (std::uint64_t frame = 0; frame < frame_count(block_size); ++frame) {
    const FramePlace place = locate_frame(location, name, block_size, frame);
    const ssize_t count =
        read_fully(file->get(), record.first(header + place.payload_room), place.offset);
    if (count < 0) return os::io_error(errno, "cannot read spill file " + path);
    const auto got = static_cast<std::size_t>(count);
    const std::size_t got_header = std::min(got, header);
    const Status decoded = codec.decode(place, record.first(got_header),
                                        record.subspan(header, place.raw_size), got - got_header);
    if (!decoded) return damaged_copy(path, place, decoded);
  }
  return {};
}

}  // namespace spillway::iouring
