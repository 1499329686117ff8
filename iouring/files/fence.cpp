#include "iouring/files/fence.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>

#include "shm/os/files.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

Status lock_fence(int fd, const std::string& directory, std::chrono::steady_clock::time_point start,
                  Timeout timeout) {
  if (os::lock_file(fd, LOCK_EX, start + timeout)) return {};
  if (errno != EWOULDBLOCK) return os::io_error(errno, "cannot lock " + directory);
  return {Code::kTimedOut, "an earlier coordinator or its disk I/O still holds " + directory +
                               " after " + std::to_string(timeout.count()) +
                               " ms; check that it has exited and that the disk responds"};
}

}  // namespace

Result<Fence> Fence::take(const Directories& directories, Timeout timeout, int held) {
  const auto start = std::chrono::steady_clock::now();
  Fence fence;
  for (std::size_t directory = 0; directory < directories.count(); ++directory) {
    auto file = directories.open_fence(directory);
    if (file) {
      if (directory == 0 && held >= 0 && dup3(held, file->get(), O_CLOEXEC) < 0)
        return os::io_error(errno, "cannot lock " + directories.root_path(directory));
      Status locked = lock_fence(file->get(), directories.root_path(directory), start, timeout);
      if (!locked) return locked;
    }
    fence.files_.push_back(std::move(file));
  }
  if (std::ranges::max(fence.descriptors()) < 0) return fence.files_.front().status();
  return fence;
}

bool Fence::is_intact(std::size_t directory) const {
  struct stat found{};
  return files_[directory] && fstat(files_[directory]->get(), &found) == 0 && found.st_nlink > 0;
}

Result<int> Fence::renew(const Directories& directories, std::size_t directory) {
  auto file = directories.open_fence(directory);
  if (!file) return file.status();
  const Status locked = lock_fence(file->get(), directories.root_path(directory),
                                   std::chrono::steady_clock::now(), std::chrono::seconds(1));
  if (!locked) return Status(Code::kIo, locked.message());
  files_[directory] = std::move(file);
  return files_[directory]->get();
}

Fence::~Fence() {
  // Closing is not enough: the kernel frees a ring lazily, and a forked child may share the files.
  for (const auto& file : files_) {
    if (file) flock(file->get(), LOCK_UN);
  }
}

std::vector<int> Fence::descriptors() const {
  std::vector<int> descriptors;
  descriptors.reserve(files_.size());
  for (const auto& file : files_) descriptors.push_back(file ? file->get() : -1);
  return descriptors;
}

}  // namespace spillway::iouring
