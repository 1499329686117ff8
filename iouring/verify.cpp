#include "iouring/verify.hpp"

#include <fcntl.h>

#include <algorithm>

#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

constexpr std::uint64_t kVerifyBuffer = 4 * kMiB;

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

Status CopyVerifier::open(std::uint32_t file) {
  if (!directories_) return directories_.status();
  if (!fd_ || file != file_) {
    file_ = file;
    buffer_begin_ = buffer_end_ = unreadable_until_ = 0;
    fd_.emplace(directories_->open_file(file, O_RDONLY));
    // The kernel's read-ahead would fill the page cache with what nobody asked for.
    if (*fd_) posix_fadvise((*fd_)->get(), 0, 0, POSIX_FADV_RANDOM);
    if (*fd_ && source_ == Source::kDevice) fcntl((*fd_)->get(), F_SETFL, O_DIRECT);
  }
  return fd_->status();
}

Result<std::span<const std::byte>> CopyVerifier::fetch(const FramePlace& place,
                                                       std::uint64_t wanted_until) {
  while (place.offset < buffer_begin_ || place.end() > buffer_end_) {
    const std::uint64_t end =
        place.offset < unreadable_until_
            ? place.end()
            : std::clamp(wanted_until, place.end(), place.offset + kVerifyBuffer);
    buffer_begin_ = round_down(place.offset, kPage);
    const std::size_t pages = (round_up(end, kPage) - buffer_begin_) / kPage;
    buffer_.resize(std::max(buffer_.size(), pages));
    const ssize_t count = read_fully(
        (*fd_)->get(), std::as_writable_bytes(std::span(buffer_).first(pages)), buffer_begin_);
    const int error = errno;
    buffer_end_ = buffer_begin_ + static_cast<std::uint64_t>(std::max<ssize_t>(count, 0));
    if (count >= 0) break;
    if (end == place.end())
      return os::io_error(error, "cannot read spill file " + directories_->path_of(file_));
    unreadable_until_ = end;
  }
  return std::as_bytes(std::span(buffer_))
      .subspan(place.offset - buffer_begin_,
               std::clamp(buffer_end_, place.offset, place.end()) - place.offset);
}

Status CopyVerifier::verify(const Location& location, std::string_view name,
                            std::uint64_t block_size, std::uint64_t wanted_until,
                            const std::function<void(std::uint64_t)>& on_frame) {
  return copy(location, name, block_size, wanted_until, [&](const FramePlace& place, auto) {
    if (on_frame) on_frame(place.raw_size);
    return Status();
  });
}

Status CopyVerifier::copy(const Location& location, std::string_view name, std::uint64_t block_size,
                          std::uint64_t wanted_until, const TakeRecord& take) {
  if (Status valid = check_location(location, name, block_size); !valid) return valid;
  if (Status opened = open(location.file); !opened) return opened;
  for (std::uint64_t frame = 0; frame < frame_count(block_size); ++frame) {
    const FramePlace place = locate_frame(location, name, block_size, frame);
    const auto record = fetch(place, wanted_until);
    if (!record) return record.status();
    const auto header = record->first(std::min(record->size(), header_size(name)));
    const auto payload = record->subspan(header.size());
    // Decoding expands in place, which would overwrite the next records.
    frame_.resize(std::max<std::size_t>(frame_.size(), place.raw_size));
    std::copy_n(payload.begin(), payload.size(), frame_.begin());
    const Status decoded =
        codec_.decode(place, header, std::span(frame_).first(place.raw_size), payload.size());
    if (!decoded) return damaged_copy(directories_->path_of(file_), place, decoded);
    const std::size_t stored = header.size() + parse_header(header)->stored_size;
    if (Status taken = take(place, record->first(stored)); !taken) return taken;
  }
  return {};
}

}  // namespace spillway::iouring
