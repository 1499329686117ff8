#include "iouring/files/file_maker.hpp"

#include <fcntl.h>

namespace spillway::iouring {
namespace {

constexpr std::uint64_t kGrowth = 32 * kMiB;

// ext4 runs direct writes that grow a file one at a time. Setting the size avoids that, and takes
// no space. If it fails, the write grows the file itself or reports why not.
void lengthen(int fd, std::uint64_t size) {
  [[maybe_unused]] const int result = ftruncate(fd, static_cast<off_t>(size));
}

}  // namespace

int FileMaker::flags() const { return O_WRONLY | (direct_ ? O_DIRECT : 0); }

Result<OpenFile> FileMaker::create(std::size_t directory, std::uint64_t size) {
  if (!fence_.is_intact(directory)) {
    if (const Result<bool> mended = mend(directory); !mended) return mended.status();
  }
  const Result<std::uint32_t> file = files_.next_id_in(directories_, directory);
  if (!file) return file.status();
  // Left by an earlier coordinator, in a directory that was away when we looked.
  if (directories_.size_of(*file)) (void)directories_.remove_file(*file);
  Result<os::Descriptor> fd = directories_.create_file(*file, flags());
  if (!fd) return fd.status();
  watcher_.watch(directories_.root_path(directory) + "/" +
                 directories_.place_of(*file).sub_directory);
  if (direct_) lengthen(fd->get(), size);
  files_.add_file(*file);
  return OpenFile{*file, std::make_shared<os::Descriptor>(std::move(*fd))};
}

Result<OpenFile> FileMaker::open(std::uint32_t file, std::uint64_t end) {
  const std::optional<std::uint64_t> written = files_.written_length(file);
  Result<os::Descriptor> fd =
      written ? directories_.open_file(file, flags()) : directories_.missing(file);
  const auto size = static_cast<std::uint64_t>(fd ? lseek(fd->get(), 0, SEEK_END) : 0);
  if (fd && size < written) fd = directories_.missing(file);
  if (fd.code() == Code::kCorrupt) files_.note_lost(file);
  if (!fd) return fd.status();
  if (direct_ && size < end) lengthen(fd->get(), end + kGrowth);
  return OpenFile{file, std::make_shared<os::Descriptor>(std::move(*fd))};
}

Result<bool> FileMaker::mend(std::size_t directory) {
  directories_.reopen_those_away();
  // An empty one in its place would make its files look deleted, and be hidden by the next mount.
  if (Status present = directories_.require_present(directory); !present && files_.misses_any())
    return present;
  if (Status restored = restore_ ? restore_(directory) : Status(); !restored)
    return Status(restored.code() == Code::kNoSpace ? Code::kNoSpace : Code::kIo,
                  restored.message());
  if (!directories_.is_intact(directory)) {
    if (Status opened = directories_.reopen(directory); !opened) return opened;
  }
  watcher_.watch(directories_.root_path(directory));
  if (fence_.is_intact(directory)) return false;
  const Result<int> fence = fence_.renew(directories_, directory);
  if (!fence) return fence.status();
  device_.replace_fence(directory, *fence);
  return true;
}

}  // namespace spillway::iouring
