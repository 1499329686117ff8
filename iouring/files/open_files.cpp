#include "iouring/files/open_files.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

namespace spillway::iouring {
namespace {

// At least twice what the writes can borrow.
std::size_t share_of_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<rlim_t>(limit.rlim_cur / 4, 32, 1024);
}

// By what the kernel remembers, so it waits for no disk or server.
bool is_deleted(int fd) {
  struct statx found{};
  if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_NLINK, &found) == 0)
    return found.stx_nlink == 0;
  struct stat plain{};
  return fstat(fd, &plain) == 0 && plain.st_nlink == 0;
}

}  // namespace

OpenFiles::OpenFiles(Directories& directories, Errands& lookups, bool direct)
    : directories_(directories),
      lookups_(lookups),
      direct_(direct),
      capacity_(share_of_descriptors()) {}

int OpenFiles::flags_for(Access access) const {
  return (access == Access::kRead ? O_RDONLY : O_WRONLY) | (direct_ ? O_DIRECT : 0);
}

Awaited<int> OpenFiles::borrow(std::uint32_t file, Access access) {
  const auto found = entries_.find({file, access});
  if (found == entries_.end()) open_soon(file, access);
  if (found == entries_.end() || !found->second.fd) return std::nullopt;
  Entry& entry = found->second;
  const Result<os::Descriptor>& fd = *entry.fd;
  // What is written to a deleted file would vanish with this descriptor.
  const bool looks = access == Access::kWrite || entry.borrowers == 0;
  if (!fd || (looks && is_deleted(fd->get()))) {
    const bool may_be_replaced = fd && access == Access::kRead;
    Status failure = fd ? directories_.missing(file) : fd.status();
    entry.unwanted = true;
    close_if_unwanted(found);
    if (!may_be_replaced) return failure;
    open_soon(file, access);
    return std::nullopt;
  }
  ++entry.borrowers;
  entry.last_use = ++uses_;
  return fd->get();
}

void OpenFiles::give_back(std::uint32_t file, Access access) {
  const auto entry = entries_.find({file, access});
  --entry->second.borrowers;
  close_if_unwanted(entry);
}

void OpenFiles::open_soon(std::uint32_t file, Access access) {
  const Key key{file, access};
  if (entries_.contains(key) || !make_room()) return;
  entries_[key].last_use = ++uses_;
  lookups_.give(
      [&directories = directories_, file, flags = flags_for(access)] {
        auto fd = directories.open_file(file, flags);
        if (fd.code() != Code::kIo || !directories.any_away()) return fd;
        directories.reopen_those_away();
        return directories.open_file(file, flags);
      },
      [this, key](Result<os::Descriptor> fd) {
        const auto entry = entries_.find(key);
        entry->second.fd.emplace(std::move(fd));
        close_if_unwanted(entry);
      });
}

// An open waits behind the closes by itself, but files are created on another thread.
void OpenFiles::when_there_is_room(std::function<void()> create) {
  if (closing_ < capacity_ / 2) return create();
  lookups_.give([] { return true; }, [create = std::move(create)](bool) { create(); });
}

void OpenFiles::keep_created(std::uint32_t file, os::Descriptor fd) {
  make_room();
  Entry& entry = entries_[{file, Access::kWrite}];
  entry.fd.emplace(std::move(fd));
  entry.last_use = ++uses_;
}

void OpenFiles::close(std::uint32_t file) {
  for (const Access access : {Access::kRead, Access::kWrite}) {
    const auto entry = entries_.find({file, access});
    if (entry == entries_.end()) continue;
    entry->second.unwanted = true;
    close_if_unwanted(entry);
  }
}

bool OpenFiles::make_room() {
  while (entries_.size() >= capacity_) {
    const auto oldest = std::ranges::min_element(entries_, {}, [](const auto& entry) {
      return std::pair(!entry.second.is_idle(), entry.second.last_use);
    });
    if (!oldest->second.is_idle()) return false;
    oldest->second.unwanted = true;
    close_if_unwanted(oldest);
  }
  return true;
}

// The last close of a deleted file frees its space, and one on NFS waits for the server.
void OpenFiles::close_if_unwanted(Entries::iterator entry) {
  Awaited<os::Descriptor>& fd = entry->second.fd;
  if (!entry->second.unwanted || !fd || entry->second.borrowers > 0) return;
  if (*fd) {
    ++closing_;
    lookups_.give(
        [owned = std::make_shared<os::Descriptor>(std::move(**fd))] {
          *owned = {};
          return true;
        },
        [this](bool) { --closing_; });
  }
  entries_.erase(entry);
}

}  // namespace spillway::iouring
