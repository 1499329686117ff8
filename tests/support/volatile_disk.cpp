#include "tests/support/volatile_disk.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cstring>
#include <fstream>
#include <map>
#include <stdexcept>

#include "shm/os/descriptor.hpp"

namespace spillway::testing {
namespace {

namespace fs = std::filesystem;

constexpr off_t kDiskPage = 4096;
constexpr std::size_t kSector = 512;

struct SparseFile {
  off_t size = 0;
  std::map<off_t, std::array<char, kDiskPage>> pages;
};

// Empty if it is missing.
SparseFile read_sparse(const fs::path& path) {
  SparseFile file;
  const os::Descriptor fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return file;
  file.size = ::lseek(fd.get(), 0, SEEK_END);
  for (off_t at = 0; (at = ::lseek(fd.get(), at, SEEK_DATA)) >= 0;) {
    const off_t hole = ::lseek(fd.get(), at, SEEK_HOLE);
    at -= at % kDiskPage;
    do {
      if (::pread(fd.get(), file.pages[at].data(), kDiskPage, at) < 0)
        throw std::runtime_error("cannot read " + path.string());
    } while ((at += kDiskPage) < hole);
  }
  return file;
}

void write_sparse(const SparseFile& file, const fs::path& path) {
  const os::Descriptor fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  bool written = true;
  for (const auto& [at, page] : file.pages)
    written = written && ::pwrite(fd.get(), page.data(), kDiskPage, at) == kDiskPage;
  if (!written || ::ftruncate(fd.get(), file.size) != 0)
    throw std::runtime_error("cannot write " + path.string());
}

// Whole files are often all old or all new, as those cases would otherwise never come up.
SparseFile mix(SparseFile synced, SparseFile now, std::mt19937_64& random) {
  const std::uint64_t kept_in_four = random() % 5;
  const auto is_kept = [&] { return random() % 4 < kept_in_four; };
  for (const auto& page : synced.pages) now.pages.try_emplace(page.first);
  for (auto& [at, page] : now.pages) {
    const bool torn = random() % 8 == 0;
    const bool page_kept = is_kept();
    for (std::size_t sector = 0; sector < page.size(); sector += kSector) {
      if (!(torn ? is_kept() : page_kept))
        std::memcpy(&page[sector], &synced.pages[at][sector], kSector);
    }
  }
  if (!is_kept()) now.size = synced.size;
  return now;
}

using Inodes = std::map<std::string, std::uint64_t>;
constexpr std::uint64_t kADirectory = UINT64_MAX;

Inodes list_inodes(const fs::path& directory) {
  Inodes inodes;
  for (const fs::directory_entry& child : fs::directory_iterator(directory)) {
    if (struct stat found{}; ::lstat(child.path().c_str(), &found) == 0)
      inodes[child.path().filename()] = S_ISDIR(found.st_mode) ? kADirectory : found.st_ino;
  }
  return inodes;
}

std::uint64_t inode_of(const fs::path& path) {
  struct stat found{};
  return ::stat(path.c_str(), &found) == 0 ? found.st_ino : 0;
}

}  // namespace

VolatileDisk::VolatileDisk(fs::path directory) : directory_(std::move(directory)) {
  fs::create_directories(volume());
  fs::create_directories(directory_ / "memory");
}

fs::path VolatileDisk::memory(const char* kind, std::uint64_t inode) const {
  return directory_ / "memory" / (kind + std::to_string(inode));
}

// A link to each file that it has seen keeps that file's bytes, and its inode's number taken.
int VolatileDisk::sync(int fd) const {
  const fs::path self = "/proc/self/fd/" + std::to_string(fd);
  const auto keep = [&](const fs::path& file, std::uint64_t inode) {
    return ::linkat(AT_FDCWD, file.c_str(), AT_FDCWD, memory("link", inode).c_str(),
                    AT_SYMLINK_FOLLOW) == 0 ||
           errno == EEXIST;
  };
  const fs::path unfinished = memory("unfinished", 0);
  if (fs::is_directory(self)) {
    std::ofstream listing(unfinished);
    for (const auto& [name, inode] : list_inodes(self)) {
      if (inode == kADirectory || keep(self / name, inode)) listing << name << ' ' << inode << '\n';
    }
  } else {
    if (!keep(self, inode_of(self))) return 0;  // It has been deleted, and was never listed.
    write_sparse(read_sparse(self), unfinished);
  }
  fs::rename(unfinished, memory("synced", inode_of(self)));
  return 0;
}

void VolatileDisk::image_directory(const fs::path& source, const fs::path& target,
                                   std::mt19937_64& random) const {
  fs::create_directories(target);
  fs::permissions(target, fs::perms::owner_all);
  Inodes synced;
  std::ifstream listing(memory("synced", inode_of(source)));
  for (std::string name; listing >> name;) listing >> synced[name];
  Inodes now = list_inodes(source);
  for (const auto& entry : synced) now.try_emplace(entry.first);
  for (const auto& [name, inode_now] : now) {
    const std::uint64_t inode = random() % 2 == 0 ? inode_now : synced[name];
    if (inode == kADirectory) {
      image_directory(source / name, target / name, random);
    } else if (inode != 0) {
      const fs::path link = memory("link", inode);
      write_sparse(mix(read_sparse(memory("synced", inode)),
                       read_sparse(fs::exists(link) ? link : source / name), random),
                   target / name);
    }
  }
}

void VolatileDisk::image(const fs::path& target, std::uint64_t seed) const {
  std::mt19937_64 random(seed);
  image_directory(volume(), target, random);
}

void VolatileDisk::sync_tree(const fs::path& path) const {
  sync(os::Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC)).get());
  if (!fs::is_directory(path)) return;
  for (const fs::directory_entry& child : fs::directory_iterator(path)) sync_tree(child.path());
}

void VolatileDisk::cut_power(std::uint64_t seed) const {
  image(directory_ / "image", seed);
  fs::remove_all(volume());
  fs::remove_all(directory_ / "memory");
  fs::create_directories(directory_ / "memory");
  fs::rename(directory_ / "image", volume());
  sync_tree(volume());
}

}  // namespace spillway::testing
