#include "iouring/catalog/catalog.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cstdio>

#include "iouring/format/page.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

constexpr std::array kCopyNames{"catalog.0", "catalog.1"};
constexpr const char* kUnfinishedCopy = "catalog.new";
constexpr int kCopyFlags = O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK;
// So that a small store with many flushes does not rewrite its catalog for each.
constexpr std::uint64_t kToleratedWaste = 128 * kKiB;

// A page that the disk cannot read stays zero, and so counts as any other damage.
bool read_what_is_readable(int fd, std::string& bytes) {
  bool whole = true;
  std::uint64_t step = bytes.size();
  for (std::uint64_t at = 0; at < bytes.size();) {
    const ssize_t got =
        ::pread(fd, &bytes[at], std::min(step, bytes.size() - at), static_cast<off_t>(at));
    if (got > 0) {
      at += static_cast<std::uint64_t>(got);
    } else if (std::exchange(step, kPage) == kPage) {
      at = round_down(at, kPage) + kPage;
      whole = false;
    }
  }
  return whole;
}

bool write_whole(int fd, std::string_view bytes, std::uint64_t at) {
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(at));
    if (written < 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(written));
    at += static_cast<std::uint64_t>(written);
  }
  return true;
}

// On a volume that others have filled, a removal must be recorded before its space can return.
void reserve_room(int fd, std::uint64_t end) {
  constexpr std::uint64_t kReserve = 64 * kKiB;
  ::fallocate(fd, FALLOC_FL_KEEP_SIZE, static_cast<off_t>(end),
              static_cast<off_t>(round_up(end + kReserve, kReserve) - end));
}

// What is written to such a file would vanish with its descriptor.
bool is_deleted(const os::Descriptor& file) {
  struct stat now{};
  return ::fstat(file.get(), &now) == 0 && now.st_nlink == 0;
}

bool is_read_only(int directory) {
  struct statvfs volume{};
  return ::fstatvfs(directory, &volume) == 0 && (volume.f_flag & ST_RDONLY) != 0;
}

}  // namespace

bool Catalog::is_copy(std::string_view file_name) {
  return std::ranges::count(kCopyNames, file_name) != 0;
}

bool Catalog::is_own_file(std::string_view file_name) {
  return is_copy(file_name) || file_name == kUnfinishedCopy;
}

Status Catalog::failed(const char* verb, std::size_t copy) const {
  const int error = errno;
  return os::io_error(error, std::string("cannot ") + verb + " " + path_ + "/" + kCopyNames[copy],
                      "free space there");
}

Result<std::unique_ptr<Catalog::Contents>> Catalog::read() const {
  auto contents = std::make_unique<Contents>();
  bool found_one = false;
  bool read_one = false;
  for (std::size_t copy = 0; copy < kCopyNames.size(); ++copy) {
    const os::Descriptor file(::openat(directory_, kCopyNames[copy], O_RDONLY | kCopyFlags));
    if (!file && errno == ENOENT) continue;
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) return failed("read", copy);
    contents->copies[copy].resize(static_cast<std::size_t>(status.st_size));
    read_one = read_what_is_readable(file.get(), contents->copies[copy]) || read_one;
    found_one = true;
  }
  // The fault may pass, and going on would give up the blocks that we could not see.
  if (found_one && !read_one)
    return Status(Code::kIo, "cannot read the catalog in " + path_ + "; check the disk");
  Result<Replay> replayed = replay(contents->copies);
  if (!replayed) return Status(replayed.code(), "cannot open " + path_ + ": " + replayed.message());
  contents->replay = std::move(*replayed);
  return contents;
}

Status Catalog::resume(const Contents& contents, const Manifest& manifest) {
  manifest_ = manifest;
  next_number_ = contents.replay.next_number;
  if (!contents.replay.manifest || !contents.replay.flawless()) return rewrite(contents.replay);
  for (std::size_t copy = 0; copy < files_.size(); ++copy)
    ends_[copy] = round_up(contents.copies[copy].size(), kPage);
  count(contents.replay.shelves);
  ChunkWriter chunks(next_number_);
  // An adoption adds nothing, and so works on a volume that is frozen or read-only.
  if (manifest_ != *contents.replay.manifest) chunks.add(manifest_);
  if (Status opened = open_copies(); !opened)
    return chunks.bytes().empty() && is_read_only(directory_) ? Status() : opened;
  return append_chunks(chunks);
}

Status Catalog::open_copies() {
  for (std::size_t copy = 0; copy < files_.size(); ++copy) {
    if (files_[copy]) continue;
    files_[copy] = os::Descriptor(::openat(directory_, kCopyNames[copy], O_WRONLY | kCopyFlags));
    if (!files_[copy]) return failed("write", copy);
  }
  return {};
}

// One copy at a time. The numbers go on rising, so an old copy beside a new one says the same.
Status Catalog::rewrite(const Replay& replay) {
  ChunkWriter chunks(next_number_);
  chunks.add(manifest_);
  chunks.add(replay.shelves);
  if (!replay.flawless()) chunks.add(replay.emptied);  // Unless the old one had lost a removal.
  chunks.add(manifest_);                               // Nothing can be opened without one.
  for (std::size_t copy = 0; copy < files_.size(); ++copy) {
    ::unlinkat(directory_, kUnfinishedCopy, 0);
    os::Descriptor file(
        ::openat(directory_, kUnfinishedCopy, O_WRONLY | O_CREAT | O_EXCL | kCopyFlags, 0600));
    if (!file || ::fchmod(file.get(), 0600) != 0 || !write_whole(file.get(), chunks.bytes(), 0) ||
        sync_(file.get()) != 0 ||
        ::renameat(directory_, kUnfinishedCopy, directory_, kCopyNames[copy]) != 0) {
      Status failure = failed("rewrite", copy);
      ::unlinkat(directory_, kUnfinishedCopy, 0);
      return failure;
    }
    reserve_room(file.get(), chunks.bytes().size());
    files_[copy] = std::move(file);
    ends_[copy] = chunks.bytes().size();
    next_number_ = chunks.next_number();
    names_durable_ = sync_(directory_) == 0;
    if (!names_durable_) return failed("rewrite", copy);
  }
  compacted_size_ = chunks.bytes().size();
  listings_ = listing_bytes_ = 0;
  count(replay.shelves);
  return {};
}

Status Catalog::append_chunks(const ChunkWriter& chunks) {
  const bool was_torn = std::exchange(torn_, true);
  for (std::size_t copy = 0; copy < files_.size(); ++copy) {
    const int fd = files_[copy].get();
    // The numbers of a failed append are used again, so its chunks must be gone for good.
    const auto end = static_cast<off_t>(ends_[copy]);
    if (was_torn &&
        ((::lseek(fd, 0, SEEK_END) > end && ::ftruncate(fd, end) != 0) || sync_(fd) != 0))
      return failed("write", copy);
  }
  for (std::size_t copy = 0; copy < files_.size() && !chunks.bytes().empty(); ++copy) {
    if (!write_whole(files_[copy].get(), chunks.bytes(), ends_[copy])) return failed("write", copy);
    reserve_room(files_[copy].get(), ends_[copy] + chunks.bytes().size());
  }
  for (std::size_t copy = 0; copy < files_.size(); ++copy) {
    if (sync_(files_[copy].get()) != 0) return failed("sync", copy);
  }
  if (!names_durable_ && sync_(directory_) != 0) return failed("sync", 0);
  names_durable_ = true;
  torn_ = false;
  for (std::uint64_t& end : ends_) end += chunks.bytes().size();
  next_number_ = chunks.next_number();
  return {};
}

Status Catalog::append(std::string_view records) {
  if (Status opened = open_copies(); !opened) return opened;
  std::vector<ShelfRecord> shelves;
  split_records(records, shelves);
  ChunkWriter chunks(next_number_);
  chunks.add(shelves);
  count(shelves);
  if (Status appended = append_chunks(chunks); !appended) return appended;
  return std::ranges::any_of(files_, is_deleted) ? read_and_rewrite() : Status();
}

void Catalog::count(std::span<const ShelfRecord> records) {
  for (const ShelfRecord& record : records) {
    listings_ += record.listings;
    listing_bytes_ += record.listings == 0 ? 0 : record.bytes.size();
  }
}

Status Catalog::compact_if_wasteful(std::uint64_t blocks, bool up_to_date) {
  std::uint64_t needed =
      listings_ == 0 ? 0 : std::min(blocks, listings_) * (listing_bytes_ / listings_ + 1);
  if (!up_to_date) needed = std::max(needed, compacted_size_);
  if (torn_ || std::ranges::max(ends_) <= needed + needed / 2 + kToleratedWaste) return {};
  return read_and_rewrite();
}

Status Catalog::read_and_rewrite() {
  const auto contents = read();
  if (!contents) return contents.status();
  // Better a long catalog than one made of less than was written.
  if ((*contents)->replay.next_number != next_number_ || (*contents)->replay.chunks_in_neither != 0)
    return {Code::kCorrupt, "the catalog in " + path_ +
                                " was damaged or deleted while in use; if the directory is there, "
                                "kill the coordinator and serve again, which makes it anew"};
  return rewrite((*contents)->replay);
}

Status Catalog::remove() const {
  ::unlinkat(directory_, kUnfinishedCopy, 0);
  for (std::size_t copy = 0; copy < kCopyNames.size(); ++copy) {
    if (::unlinkat(directory_, kCopyNames[copy], 0) != 0 && errno != ENOENT)
      return failed("remove", copy);
  }
  return {};
}

}  // namespace spillway::iouring
