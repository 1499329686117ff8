#include "files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace sorting {

// O_NONBLOCK means nothing to a regular file, and keeps a named pipe from hanging us.
File::File(std::string path, int flags)
    : path_(std::move(path)), fd_(::open(path_.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
  if (fd_ < 0) fail("open");
}

File::~File() { ::close(fd_); }

void File::fail(const std::string& action) const {
  const int error = errno;
  throw std::system_error(error, std::generic_category(), "cannot " + action + " " + path_);
}

InputFile::InputFile(std::string path) : File(std::move(path), O_RDONLY) {
  struct stat status{};
  if (::fstat(fd_, &status) != 0) fail("examine");
  if (!S_ISREG(status.st_mode)) {
    throw std::runtime_error(path_ + " is not a regular file, so workers cannot share it out");
  }
  size_ = static_cast<std::uint64_t>(status.st_size);
}

std::size_t InputFile::read_at(std::uint64_t position, std::span<char> into) const {
  const ssize_t count = ::pread(fd_, into.data(), into.size(), static_cast<off_t>(position));
  if (count < 0) fail("read");
  return static_cast<std::size_t>(count);
}

std::vector<std::string> InputFile::key_ranges(std::uint32_t count) const {
  constexpr std::uint64_t kSamplesPerRange = 128;
  std::vector<std::string> samples(count * kSamplesPerRange);
  std::array<char, 512> buffer{};
  for (std::size_t i = 0; i < samples.size(); ++i) {
    std::string_view text(buffer.data(), read_at(size_ / samples.size() * i, buffer));
    text.remove_prefix(text.find('\n') + 1);  // Nothing, if no line begins here.
    samples[i] = text.substr(0, std::min<std::size_t>(text.find('\n'), 128));
  }
  std::sort(samples.begin(), samples.end());
  std::vector<std::string> keys(count);
  for (std::uint32_t i = 1; i < count; ++i) keys[i] = samples[i * kSamplesPerRange];
  return keys;
}

void InputFile::for_each_line(std::uint32_t slice, std::uint32_t slices,
                              const std::function<void(std::string_view)>& visit) const {
  const std::uint64_t begin = size_ / slices * slice;
  const std::uint64_t end = slice + 1 == slices ? UINT64_MAX : begin + size_ / slices;
  // The line that covers the byte before `begin` belongs to an earlier slice.
  std::uint64_t line_start = begin == 0 ? 0 : begin - 1;
  LineReader reader(
      [this, position = line_start](std::span<char> into) mutable {
        const std::size_t count = read_at(position, into);
        position += count;
        return count;
      },
      kLongestLine);
  for (Line line; line_start < end && reader.next(line); line_start += line.text.size() + 1) {
    if (line_start >= begin) visit(line.text);
  }
}

OutputFile::OutputFile(std::string path, const std::string& input_path)
    : File(std::move(path), O_WRONLY | O_CREAT) {
  struct stat in{};
  struct stat out{};
  if (::stat(input_path.c_str(), &in) == 0 && ::fstat(fd_, &out) == 0 && in.st_dev == out.st_dev &&
      in.st_ino == out.st_ino) {
    throw std::runtime_error(
        path_ + " is the input, which a failure half-way would destroy; name another output");
  }
  if (::lseek(fd_, 0, SEEK_CUR) < 0) {
    throw std::runtime_error(path_ + " is a pipe or a terminal; workers write parts of a file");
  }
}

void OutputFile::resize(std::uint64_t size) const {
  // EINVAL is from a device such as /dev/null, which has no size.
  if (::ftruncate(fd_, static_cast<off_t>(size)) != 0 && errno != EINVAL) fail("resize");
}

Sink OutputFile::sink_at(std::uint64_t position) const {
  return [this, position](std::string_view text) mutable {
    while (!text.empty()) {
      const ssize_t count = ::pwrite(fd_, text.data(), text.size(), static_cast<off_t>(position));
      if (count < 0) fail("write");
      position += static_cast<std::uint64_t>(count);
      text.remove_prefix(static_cast<std::size_t>(count));
    }
  };
}

}  // namespace sorting
