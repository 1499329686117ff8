#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <span>
#include <thread>

#include "shm/os/descriptor.hpp"

// Those that can fail leave the reason in errno.
namespace spillway::os {

// Anything but a regular file counts as missing.
inline Descriptor open_regular_file(int directory, const char* name, int flags) {
  struct stat found{};
  // Looking first keeps us from opening, and hanging on, a FIFO.
  if (::fstatat(directory, name, &found, AT_SYMLINK_NOFOLLOW) != 0) return {};
  if (S_ISREG(found.st_mode))
    return Descriptor(::openat(directory, name, flags | O_NOFOLLOW | O_CLOEXEC));
  errno = ENOENT;
  return {};
}

inline bool write_whole(int fd, std::span<const char> bytes, std::uint64_t at) {
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(at));
    if (written < 0) return false;
    bytes = bytes.subspan(static_cast<std::size_t>(written));
    at += static_cast<std::uint64_t>(written);
  }
  return true;
}

// A killed process's lock can outlast the kill. Fails with EWOULDBLOCK once `deadline` has passed.
inline bool lock_file(int fd, int kind, std::chrono::steady_clock::time_point deadline) {
  while (::flock(fd, kind | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

// A file with a second name, as `cp -al` gives it, is also part of a copy that must not change.
inline bool has_other_names(int fd) {
  struct stat found{};
  return ::fstat(fd, &found) == 0 && found.st_nlink > 1;
}

inline bool is_deleted(int fd) {
  struct stat found{};
  return ::fstat(fd, &found) == 0 && found.st_nlink == 0;
}

// Another process's descriptor would keep its space.
inline void empty_if_deleted(int fd) {
  [[maybe_unused]] const int emptied = is_deleted(fd) ? ::ftruncate(fd, 0) : 0;
}

}  // namespace spillway::os
