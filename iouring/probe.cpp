#include "iouring/probe.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "iouring/device/device.hpp"
#include "iouring/files/directories.hpp"
#include "iouring/format/page.hpp"
#include "iouring/spill_store.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

// A page, unless the kernel (from 6.1) says otherwise. With 0 it takes the flag and ignores it.
std::uint64_t direct_alignment([[maybe_unused]] int fd) {
#ifdef STATX_DIOALIGN
  struct statx found{};
  if (statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &found) == 0 &&
      (found.stx_mask & STATX_DIOALIGN) != 0) {
    return std::max(found.stx_dio_mem_align, found.stx_dio_offset_align);
  }
#endif
  return kPage;
}

}  // namespace

Result<std::uint64_t> check_direct_io(int fd, const std::string& directory) {
  const std::string refusal = "the file system of " + directory;
  if (fcntl(fd, F_SETFL, O_DIRECT) != 0) {
    return os::system_error(Code::kIo, errno, refusal + " refuses direct I/O");
  }
  const std::uint64_t alignment = direct_alignment(fd);
  if (alignment == 0) {
    return Status(Code::kIo, refusal +
                                 " would send direct I/O through the page cache, as ext4 does with "
                                 "data=journal");
  }
  if (alignment <= kPage) return alignment;
  return Status(Code::kIo, refusal + " aligns direct I/O to " + format_size(alignment) +
                               ", and at most " + format_size(kPage) + " is supported");
}

Status probe_io_uring() { return make_uring_device({}).status(); }

Status probe_direct_io(const std::string& directory) {
  std::string path = directory + "/.spillway-probe-XXXXXX";
  const os::Descriptor fd(mkostemp(path.data(), O_CLOEXEC));
  if (!fd) return os::io_error(errno, "cannot create a file in " + directory, kFullVolumeRemedy);
  unlink(path.c_str());
  return check_direct_io(fd.get(), directory).status();
}

}  // namespace spillway::iouring
