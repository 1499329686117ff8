#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <span>
#include <string>

#include "iouring/format/record.hpp"
#include "shm/os/descriptor.hpp"

// Blocking reads of single records. Such a read ends with its process, and needs no fence.
namespace spillway::iouring {

// Open for reading.
struct SpillFile {
  os::Descriptor fd;
  std::string path;  // As the coordinator knows it.
  bool direct = false;
};

// Takes a descriptor that is new, and prepares it. Where direct I/O is refused, it does without.
SpillFile prepare_for_reading(os::Descriptor fd, std::string path, bool direct);

// Fills `frame`, and touches no byte outside it. Fails with kCorrupt if the file is short, or the
// record is not this block's or is damaged; with kIo if the device failed and a retry might work.
Status read_frame(const SpillFile& file, const FramePlace& place, std::span<std::byte> frame);

// The same from what has been read of the file, from the record's start on. After false,
// read_frame() will tell why.
bool copy_frame(std::span<const std::byte> record, const FramePlace& place,
                std::span<std::byte> frame);

// Whether the page cache has this byte, so that it probably has its neighbours too. The first reads
// nothing, but tells the truth only to a process that may write the file. The second is quicker,
// and starts to read the page if it is missing.
bool is_cached(const SpillFile& file, std::uint64_t offset);
bool can_read_at_once(const SpillFile& file, std::uint64_t offset);
// Has the kernel start to read these bytes into the page cache.
void read_ahead(const SpillFile& file, std::uint64_t begin, std::uint64_t end);
// So that the next read of them asks the device.
void drop_from_cache(const SpillFile& file, std::uint64_t begin, std::uint64_t end);

// The seam at which tests inject faults.
inline ssize_t (*read_call)(int fd, const iovec* buffers, int count, off_t offset) = ::preadv;

}  // namespace spillway::iouring
