#include "iouring/read/frames.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <memory>

#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

// Returns the count, which is short only at the end of the file.
Result<std::size_t> read_all(const SpillFile& file, std::span<iovec> buffers,
                             std::uint64_t offset) {
  std::size_t done = 0;
  while (!buffers.empty()) {
    const ssize_t count = read_call(file.fd.get(), buffers.data(), static_cast<int>(buffers.size()),
                                    static_cast<off_t>(offset + done));
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count < 0) {
      return os::system_error(Code::kIo, errno, "cannot read spill file " + file.path,
                              "check the disk and try again");
    }
    auto left = static_cast<std::size_t>(count);
    done += left;
    if (left == 0 || (file.direct && done % kSector != 0)) break;
    for (; !buffers.empty() && left >= buffers.front().iov_len; buffers = buffers.subspan(1))
      left -= buffers.front().iov_len;
    if (buffers.empty()) break;
    buffers.front() = {static_cast<std::byte*>(buffers.front().iov_base) + left,
                       buffers.front().iov_len - left};
  }
  return done;
}

// These two return how much the file had of the header and the payload together.

Result<std::size_t> read_buffered(const SpillFile& file, const FramePlace& place,
                                  std::span<std::byte> header, std::span<std::byte> payload) {
  // An evicted block's place is cold. Its first lines can come in while the kernel finds the page.
  constexpr std::size_t kCacheLine = 64;
  for (std::size_t at = 0; at < std::min(payload.size(), 32 * kCacheLine); at += kCacheLine)
    __builtin_prefetch(&payload[at], 1);
  std::array buffers{iovec{header.data(), header.size()}, iovec{payload.data(), payload.size()}};
  return read_all(file, buffers, place.offset);
}

// Whole pages go straight to a payload that lies on them, and the rest through a buffer.
Result<std::size_t> read_direct(const SpillFile& file, const FramePlace& place,
                                std::span<std::byte> header, std::span<std::byte> payload) {
  const std::uint64_t begin = round_down(place.offset, kPage);
  const bool is_aligned = place.payload_offset() % kPage == 0 &&
                          reinterpret_cast<std::uintptr_t>(payload.data()) % kPage == 0;
  const std::size_t in_place = is_aligned ? round_down(payload.size(), kPage) : 0;
  const std::size_t size = round_up(place.end(), kPage) - begin - in_place;
  const std::size_t before = place.payload_offset() - begin;
  const auto pages = std::make_unique_for_overwrite<AlignedPage[]>(size / kPage);
  auto* edges = reinterpret_cast<std::byte*>(pages.get());

  const std::size_t first = in_place == 0 ? size : before;
  std::array buffers{iovec{edges, first}, iovec{payload.data(), in_place},
                     iovec{edges + first, size - first}};
  Result<std::size_t> count = read_all(file, buffers, begin);
  if (!count) return count;
  std::copy_n(edges + before - header.size(), header.size(), header.data());
  std::copy_n(edges + before, payload.size() - in_place, payload.data() + in_place);
  return std::clamp<std::uint64_t>(begin + *count, place.offset, place.end()) - place.offset;
}

void advise(const SpillFile& file, std::uint64_t begin, std::uint64_t end, int advice) {
  ::posix_fadvise(file.fd.get(), static_cast<off_t>(begin), static_cast<off_t>(end - begin),
                  advice);
}

}  // namespace

SpillFile prepare_for_reading(os::Descriptor fd, std::string path, bool direct) {
  // The kernel's own read-ahead would fetch others' records, and zeros where one is being written.
  ::posix_fadvise(fd.get(), 0, 0, POSIX_FADV_RANDOM);
  direct = direct && ::fcntl(fd.get(), F_SETFL, O_DIRECT) == 0;
  return {std::move(fd), std::move(path), direct};
}

Status read_frame(const SpillFile& file, const FramePlace& place, std::span<std::byte> frame) {
  std::array<std::byte, kFixedHeaderSize + kMaxRecordName> room;
  const std::span header = std::span(room).first(header_size(place.name));
  const Result<std::size_t> count = (file.direct ? read_direct : read_buffered)(
      file, place, header, frame.first(place.payload_room));
  if (!count) return count.status();
  const std::size_t of_header = std::min(*count, header.size());
  const Status decoded =
      RecordCodec().decode(place, header.first(of_header), frame, *count - of_header);
  return decoded ? Status() : damaged_copy(file.path, place, decoded);
}

bool copy_frame(std::span<const std::byte> record, const FramePlace& place,
                std::span<std::byte> frame) {
  const std::size_t header = header_size(place.name);
  if (record.size() < header) return false;
  const std::size_t available = std::min<std::size_t>(record.size() - header, place.payload_room);
  std::copy_n(record.data() + header, available, frame.data());
  return RecordCodec().decode(place, record.first(header), frame, available).ok();
}

bool is_cached(const SpillFile& file, std::uint64_t offset) {
  const auto system_page = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  void* page = ::mmap(nullptr, 1, PROT_READ, MAP_SHARED, file.fd.get(),
                      static_cast<off_t>(round_down(offset, system_page)));
  if (page == MAP_FAILED) return false;
  unsigned char state = 0;
  ::mincore(page, 1, &state);
  ::munmap(page, 1);
  return (state & 1U) != 0;
}

bool can_read_at_once([[maybe_unused]] const SpillFile& file,
                      [[maybe_unused]] std::uint64_t offset) {
#ifdef RWF_NOWAIT
  std::byte byte{};
  const iovec into{&byte, 1};
  return !file.direct &&
         ::preadv2(file.fd.get(), &into, 1, static_cast<off_t>(offset), RWF_NOWAIT) == 1;
#else
  return false;
#endif
}

// One call fetches no more than the device takes in a request.
void read_ahead(const SpillFile& file, std::uint64_t begin, std::uint64_t end) {
  for (; begin < end && !file.direct; begin += kFrameSize)
    advise(file, begin, std::min(end, begin + kFrameSize), POSIX_FADV_WILLNEED);
}

void drop_from_cache(const SpillFile& file, std::uint64_t begin, std::uint64_t end) {
  advise(file, round_down(begin, kPage), round_up(end, kPage), POSIX_FADV_DONTNEED);
}

}  // namespace spillway::iouring
