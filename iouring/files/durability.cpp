#include "iouring/files/durability.hpp"

#include <fcntl.h>

#include <set>

#include "iouring/files/sparse_copy.hpp"
#include "shm/os/files.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

// Forgetting them all costs only one more sync of each directory.
constexpr std::size_t kMaxReachableFiles = 1U << 16U;

}  // namespace

Status Durability::sync(int fd, const std::string& path) const {
  if (fd >= 0 && sync_(fd) == 0) return {};
  const int error = errno;
  return os::io_error(error, "cannot sync " + path, kFullVolumeRemedy);
}

bool Durability::has_failed(std::uint32_t file) {
  const std::lock_guard lock(mutex_);
  return failed_.contains(file);
}

// Not in place: ext4 would take the pages that had failed, and still read them back as zeros.
Status Durability::write_again(std::uint32_t file, const std::function<void()>& on_progress) {
  const auto source = directories_.open_file(file, O_RDWR);
  if (!source) return source.status();
  const std::string path = directories_.path_of(file);
  Status replaced = directories_.replace_file(file, [&](int target) {
    if (::ftruncate(target, ::lseek(source->get(), 0, SEEK_END)) != 0) return sync(-1, path);
    for (std::uint64_t offset = 0;; on_progress()) {
      const Result<std::uint64_t> end = copy_stretch(source->get(), target, offset);
      if (!end) return Status(end.code(), "cannot write " + path + " again: " + end.message());
      if (*end == 0) return sync(target, path);
      offset = *end;
    }
  });
  if (!replaced) return replaced;
  {
    const std::lock_guard lock(mutex_);
    reachable_.erase(file);
    failed_.erase(file);
  }
  Status durable = make_durable({&file, 1});
  // Only now can no power cut bring the old one back.
  if (durable) os::empty_if_deleted(source->get());
  return durable;
}

Status Durability::make_durable(std::span<const std::uint32_t> files) {
  const std::lock_guard lock(mutex_);
  if (reachable_.size() > kMaxReachableFiles) reachable_.clear();
  std::vector<std::uint32_t> fresh;
  std::set<HashedPlace> places;
  Status failure;
  for (const std::uint32_t file : std::set(files.begin(), files.end())) {
    const auto fd = directories_.open_file(file, O_RDONLY);
    const bool gone = fd.code() == Code::kCorrupt;
    if (!fd && !gone) return fd.status();
    if (gone && !reported_gone_.insert(file).second) continue;
    const Status synced =
        gone ? Status(Code::kIo, fd.message()) : sync(fd->get(), directories_.path_of(file));
    if (!synced) {
      files_.note_lost(file);
      failed_.insert(file);
      failure = synced;
      continue;
    }
    if (reachable_.contains(file)) continue;
    fresh.push_back(file);
    places.insert(directories_.place_of(file));
  }
  if (!failure) return failure;
  std::set<std::size_t> roots;
  for (const HashedPlace& place : places) {
    const std::string path = directories_.root_path(place.directory) + "/" + place.sub_directory;
    const os::Descriptor parent = directories_.open_sub_directory(place);
    if (Status synced = sync(parent.get(), path); !synced) return synced;
    roots.insert(place.directory);
  }
  for (const std::size_t root : roots) {
    if (Status synced = sync(directories_.root(root)->get(), directories_.root_path(root)); !synced)
      return synced;
  }
  reachable_.insert(fresh.begin(), fresh.end());
  return {};
}

}  // namespace spillway::iouring
