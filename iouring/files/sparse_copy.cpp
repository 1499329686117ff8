#include "iouring/files/sparse_copy.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "iouring/files/directories.hpp"
#include "iouring/format/page.hpp"
#include "shm/os/system_error.hpp"
#include "spillway/units.hpp"

namespace spillway::iouring {

Result<std::uint64_t> copy_stretch(int from, int to, std::uint64_t offset) {
  struct alignas(kPage) Buffer {
    std::array<std::byte, 4 * kMiB> bytes;
  };
  const off_t data = lseek(from, static_cast<off_t>(offset), SEEK_DATA);
  if (data < 0 && errno == ENXIO) return 0;
  const off_t hole = data < 0 ? data : lseek(from, data, SEEK_HOLE);
  if (hole < 0) return os::io_error(errno, "cannot read it");
  const std::uint64_t begin = round_down(static_cast<std::uint64_t>(data), kPage);
  const std::uint64_t size = std::min<std::uint64_t>(
      round_up(static_cast<std::uint64_t>(hole), kPage) - begin, sizeof(Buffer));
  const auto buffer = std::make_unique<Buffer>();
  const ssize_t count = pread(from, buffer->bytes.data(), size, static_cast<off_t>(begin));
  if (count <= 0) return os::io_error(count < 0 ? errno : EIO, "cannot read it");
  const std::uint64_t whole = round_up(static_cast<std::uint64_t>(count), kPage);
  const ssize_t written = pwrite(to, buffer->bytes.data(), whole, static_cast<off_t>(begin));
  if (written != static_cast<ssize_t>(whole))
    return os::io_error(written < 0 ? errno : ENOSPC, "cannot write its copy", kFullVolumeRemedy);
  return begin + whole;
}

}  // namespace spillway::iouring
