#include "iouring/files/file_maker.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>

#include "iouring/files/sparse_copy.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

constexpr std::uint64_t kGrowth = 32 * kMiB;
constexpr std::chrono::milliseconds kPause{100};

// ext4 runs direct writes that grow a file one at a time. Setting the size avoids that, and takes
// no space. If it fails, the write grows the file itself or reports why not.
void lengthen(int fd, std::uint64_t size) {
  struct stat found{};
  if (fstat(fd, &found) != 0 || static_cast<std::uint64_t>(found.st_size) >= size) return;
  [[maybe_unused]] const int result = ftruncate(fd, static_cast<off_t>(size));
}

}  // namespace

Result<bool> FileMaker::mend_now(std::size_t directory, bool may_replace) const {
  Directories& directories = parts_.directories;
  directories.reopen_those_away();
  // An empty one in its place would make its files look deleted, and be hidden by the next mount.
  if (Status present = directories.require_present(directory); !present && !may_replace)
    return present;
  if (Status restored = restore_ ? restore_(directory) : Status(); !restored)
    return Status(restored.code() == Code::kNoSpace ? Code::kNoSpace : Code::kIo,
                  restored.message());
  if (!directories.is_intact(directory)) {
    if (Status opened = directories.reopen(directory); !opened) return opened;
  }
  parts_.watcher.watch(directories.root_path(directory));
  if (parts_.fence.is_intact(directory)) return false;
  const Result<int> fence = parts_.fence.renew(directories, directory);
  if (!fence) return fence.status();
  parts_.device.replace_fence(directory, *fence);
  return true;
}

void FileMaker::mend(std::size_t directory, const std::function<void(Result<bool>)>& then) {
  parts_.changes.give(
      [this, directory, may_replace = !parts_.files.misses_any()] {
        return mend_now(directory, may_replace);
      },
      then);
}

void FileMaker::pause() {
  if (std::exchange(pausing_, true)) return;
  parts_.changes.give(
      [] {
        std::this_thread::sleep_for(kPause);
        return true;
      },
      [this](bool) { pausing_ = false; });
}

Result<os::Descriptor> FileMaker::create_now(std::uint32_t file, std::uint64_t size) const {
  const Directories& directories = parts_.directories;
  // Left by an earlier coordinator, in a directory that was away when we looked.
  if (directories.size_of(file)) (void)directories.remove_file(file);
  auto fd = directories.create_file(file, parts_.open.flags_for(OpenFiles::Access::kWrite));
  if (!fd) return fd;
  const HashedPlace place = directories.place_of(file);
  parts_.watcher.watch(directories.root_path(place.directory) + "/" + place.sub_directory);
  if (direct_) lengthen(fd->get(), size);
  return fd;
}

void FileMaker::create(std::size_t directory, std::uint64_t size,
                       const std::function<void(Result<std::uint32_t>)>& then) {
  parts_.open.when_there_is_room([this, directory, size, then] { order(directory, size, then); });
}

void FileMaker::order(std::size_t directory, std::uint64_t size,
                      const std::function<void(Result<std::uint32_t>)>& then) {
  const Result<std::uint32_t> id = parts_.files.next_id_in(directory);
  parts_.changes.give(
      [this, directory, size, id,
       may_replace = !parts_.files.misses_any()]() -> Result<os::Descriptor> {
        if (!id) return id.status();
        if (!parts_.fence.is_intact(directory)) {
          if (const Result<bool> mended = mend_now(directory, may_replace); !mended)
            return mended.status();
        }
        return create_now(*id, size);
      },
      [this, size, id, then](Result<os::Descriptor> fd) {
        if (!fd) return then(fd.status());
        parts_.files.add_file(*id, std::move(*fd), size);
        then(id);
      });
}

// A write beyond the size that is being set would be cut off by it.
bool FileMaker::make_way(std::uint32_t file, std::uint64_t end) {
  if (!direct_ || !parts_.files.has(file)) return true;
  SpillFiles::Length& length = parts_.files.length_of(file);
  if (end + kGrowth / 4 > length.sized && !std::exchange(length.growing, true)) {
    const std::uint64_t size = end + kGrowth;
    parts_.changes.give(
        [&directories = parts_.directories, file, size] {
          if (const auto fd = directories.open_file(file, O_WRONLY)) lengthen(fd->get(), size);
          return size;
        },
        [&files = parts_.files, file](std::uint64_t sized) {
          if (!files.has(file)) return;
          files.length_of(file).sized = sized;
          files.length_of(file).growing = false;
        });
  }
  return end <= length.sized;
}

void FileMaker::copy(std::uint32_t from, std::uint32_t to, const std::function<void()>& progress,
                     const std::function<void(Status)>& then, std::uint64_t offset) {
  parts_.changes.give(
      [this, from, to, offset]() -> Result<std::uint64_t> {
        using Access = OpenFiles::Access;
        const Directories& directories = parts_.directories;
        const auto source = directories.open_file(from, parts_.open.flags_for(Access::kRead));
        const auto target = directories.open_file(to, parts_.open.flags_for(Access::kWrite));
        if (!source || !target) return (source ? target : source).status();
        Result<std::uint64_t> end = copy_stretch(source->get(), target->get(), offset);
        if (end) return end;
        return Status(end.code(),
                      "cannot move " + directories.path_of(from) + ": " + end.message());
      },
      [this, from, to, progress, then](const Result<std::uint64_t>& end) {
        if (!end || *end == 0) return then(end.status());
        progress();
        copy(from, to, progress, then, *end);
      });
}

}  // namespace spillway::iouring
