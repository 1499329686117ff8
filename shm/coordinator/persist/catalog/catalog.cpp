#include "shm/coordinator/persist/catalog/catalog.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cstdio>

#include "iouring/format/page.hpp"
#include "shm/coordinator/persist/catalog/commit_note.hpp"
#include "shm/os/files.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

constexpr std::array kCopyNames{"catalog.0", "catalog.1"};
constexpr const char* kUnfinishedCopy = "catalog.new";
constexpr int kCopyFlags = O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK;
// So that a small store with many flushes does not rewrite its catalog for each.
constexpr std::uint64_t kToleratedWaste = 128 * kKiB;
// Each copy keeps so much room, or on a full volume every commit would be a rewrite.
constexpr std::uint64_t kReserve = 64 * kKiB;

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

bool write_zeros(int fd, std::uint64_t begin, std::uint64_t end) {
  return begin >= end || os::write_whole(fd, std::string(end - begin, '\0'), begin);
}

void reserve_room(int fd, std::uint64_t end) {
  ::fallocate(fd, FALLOC_FL_KEEP_SIZE, static_cast<off_t>(end),
              static_cast<off_t>(round_up(end + kReserve, kReserve) - end));
}

bool is_on_read_only_volume(int directory) {
  struct statvfs volume{};
  return ::fstatvfs(directory, &volume) == 0 && (volume.f_flag & ST_RDONLY) != 0;
}

}  // namespace

bool Catalog::is_copy(std::string_view file_name) {
  return std::ranges::count(kCopyNames, file_name) != 0;
}

bool Catalog::is_own_file(std::string_view file_name) {
  return is_copy(file_name) || file_name == kUnfinishedCopy || file_name == CommitNote::kFileName;
}

bool Catalog::is_read_only(const std::string& directory) {
  const auto allows = [](const std::string& path, int access) {
    return ::faccessat(AT_FDCWD, path.c_str(), access, AT_EACCESS) == 0;
  };
  return std::ranges::any_of(kCopyNames, [&](const char* name) {
    const std::string copy = directory + "/" + name;
    return allows(copy, R_OK) && !(allows(copy, W_OK) && allows(directory, W_OK));
  });
}

std::vector<CatalogEntry> Catalog::Contents::catalog_entries() const {
  std::size_t count = 0;
  for (const ShardRecord& record : replay.shards) count += record.catalog_entries;
  std::vector<CatalogEntry> all;
  all.reserve(count);
  for (const ShardRecord& record : replay.shards) append_entries(record, all);
  return all;
}

Status Catalog::failed(const char* verb, std::size_t copy) const {
  const int error = errno;
  return os::io_error(error, std::string("cannot ") + verb + " " + path_ + "/" + kCopyNames[copy],
                      "free space there");
}

Result<std::unique_ptr<Catalog::Contents>> Catalog::read_copies(bool past_the_cache) const {
  auto contents = std::make_unique<Contents>();
  bool found_one = false;
  bool read_one = false;
  for (std::size_t copy = 0; copy < kCopyNames.size(); ++copy) {
    const os::Descriptor file(::openat(directory_, kCopyNames[copy], O_RDONLY | kCopyFlags));
    if (!file && errno == ENOENT) continue;
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) return failed("read", copy);
    if (past_the_cache) ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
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

Result<std::unique_ptr<Catalog::Contents>> Catalog::read() const {
  const std::optional<CommitNote> note = read_commit_note(directory_);
  const std::uint64_t committed = note ? note->last_section : 0;
  // After a failed sync the page cache shows sections that the disk lacks, and never writes them.
  auto contents = read_copies(needs_rewrite_);
  if (contents && !needs_rewrite_ && (*contents)->replay.next_number > committed + 1) {
    contents->reset();
    contents = read_copies(true);
  }
  if (!contents) return contents;
  Contents& found = **contents;
  Replay& replay = found.replay;
  found.committed = committed;
  if (!replay.manifest) return contents;
  found.lacks_commits = note ? replay.first_missing <= committed : !replay.has_whole_rewrite;
  if (note && replay.next_number <= committed) {
    replay.sections_in_neither += committed + 1 - replay.next_number;
    if (!note->store_id.empty()) replay.manifest->store_id = note->store_id;
  }
  // With no note, nothing says that zeros at the end were never sections.
  for (std::size_t copy = 0; !note && copy < found.copies.size(); ++copy) {
    replay.unreadable_pages +=
        (round_up(found.copies[copy].size(), kPage) - replay.ends[copy]) / kPage;
  }
  return contents;
}

Status Catalog::require_complete(const Contents& contents) const {
  if (!contents.lacks_commits) return {};
  return {Code::kCorrupt,
          "the catalog in " + path_ +
              " lacks changes that were saved: both copies are cut short, damaged or out of "
              "date. Nothing has been deleted. Restore the latest catalog.0 or catalog.1; or, to "
              "give up those changes and their blocks, run `echo 0 > " +
              CommitNote::kFileName + "` in that directory and serve again"};
}

Status Catalog::resume(const Contents& contents, const Manifest& manifest) {
  const Replay& replay = contents.replay;
  // A segment has all that it committed. Any other would delete the blocks that are not listed.
  if (replay.manifest && replay.manifest->store_id != manifest.store_id) {
    if (Status complete = require_complete(contents); !complete) return complete;
  }
  manifest_ = manifest;
  next_number_ = std::max(replay.next_number, contents.committed + 1);
  committed_ = next_number_ - 1;
  if (!replay.manifest || !replay.flawless() || contents.lacks_commits) return rewrite(replay);
  ends_ = replay.ends;
  count(replay.shards);
  SectionWriter sections(next_number_);
  // An adoption adds nothing, and so works on a volume that is frozen or read-only.
  if (manifest_ != *replay.manifest) sections.add(manifest_);
  if (Status opened = open_copies(); !opened)
    return sections.bytes().empty() && is_on_read_only_volume(directory_) ? Status() : opened;
  if (!sections.bytes().empty() && (!is_intact(0) || !is_intact(1))) return rewrite(replay);
  if (Status committed = commit(sections, {}); !committed) return committed;
  // The last to have it may have died between a rename and this.
  return sync_(directory_) == 0 ? Status() : failed("sync", 0);
}

Status Catalog::open_copies() {
  for (std::size_t copy = 0; copy < files_.size(); ++copy) {
    if (files_[copy]) continue;
    files_[copy] = os::Descriptor(::openat(directory_, kCopyNames[copy], O_WRONLY | kCopyFlags));
    if (!files_[copy]) return failed("write", copy);
  }
  return {};
}

// What is written to a deleted file would vanish with its descriptor, and one with a second name is
// also another store's catalog.
bool Catalog::is_intact(std::size_t copy) const {
  struct stat now{};
  return ::fstat(files_[copy].get(), &now) != 0 ||
         (now.st_nlink == 1 &&
          round_up(static_cast<std::uint64_t>(now.st_size), kPage) >= ends_[copy]);
}

// Any of these sections may be found from now on, so their numbers are not used again.
void Catalog::begin_change(const SectionWriter& sections) {
  needs_rewrite_ = true;
  next_number_ = sections.next_number();
}

void Catalog::end_change() {
  needs_rewrite_ = false;
  if (std::exchange(committed_, next_number_ - 1) != next_number_ - 1)
    write_commit_note(directory_, {committed_, manifest_.store_id}, sync_);
}

Status Catalog::append(std::string_view records) {
  std::vector<ShardRecord> shards;
  if (!split_records(records, shards)) {
    return {Code::kInvalidArgument, "the catalog in " + path_ + " cannot hold record " +
                                        std::to_string(shards.size() + 1) +
                                        " of a commit, which is a bug; please report it"};
  }
  if (Status opened = open_copies(); !opened) return opened;
  if (needs_rewrite_ || !is_intact(0) || !is_intact(1)) return read_and_rewrite(shards);
  if (shards.empty()) return {};
  SectionWriter sections(next_number_);
  sections.add(shards);
  return commit(sections, shards);
}

Status Catalog::commit(const SectionWriter& sections, std::span<const ShardRecord> records) {
  count(records);
  Status appended = append_sections(sections);
  return appended.code() == Code::kNoSpace ? read_and_rewrite(records) : appended;
}

Status Catalog::append_sections(const SectionWriter& sections) {
  const std::string& bytes = sections.bytes();
  begin_change(sections);
  for (std::size_t copy = 0; copy < files_.size() && !bytes.empty(); ++copy) {
    if (!os::write_whole(files_[copy].get(), bytes, ends_[copy])) return failed("write", copy);
    reserve_room(files_[copy].get(), ends_[copy] + bytes.size());
  }
  for (std::size_t copy = 0; copy < files_.size(); ++copy) {
    if (sync_(files_[copy].get()) != 0) return failed("sync", copy);
  }
  for (std::uint64_t& end : ends_) end += bytes.size();
  end_change();
  return {};
}

Status Catalog::read_and_rewrite(std::span<const ShardRecord> records) {
  const auto contents = read();
  if (!contents) return contents.status();
  Replay& replay = (*contents)->replay;
  // What a failed change added may be just what there is no room for.
  if (replay.next_number > committed_ + 1) {
    Result<Replay> before = iouring::replay((*contents)->copies, committed_);
    if (before && before->first_missing > committed_) replay = std::move(*before);
  }
  // Better a long catalog than one made of less than was written.
  if (replay.first_missing <= committed_) {
    return {Code::kCorrupt, "the catalog in " + path_ +
                                " was damaged or deleted while in use; if the directory is there, "
                                "kill the coordinator and serve again, which makes it anew"};
  }
  replay.apply(records);
  return rewrite(replay);
}

// One copy at a time, so that the other is whole meanwhile.
Status Catalog::rewrite(const Replay& replay) {
  SectionWriter sections(next_number_);
  sections.add(manifest_);
  sections.add(replay.shards);
  sections.add(manifest_);
  for (const std::size_t copy : {replay.weaker_copy, 1 - replay.weaker_copy}) {
    Status written = replace(copy, sections);
    if (written.code() == Code::kNoSpace && open_copies()) written = overwrite(copy, sections);
    if (!written) return written;
    ends_[copy] = sections.bytes().size();
    reserve_room(files_[copy].get(), ends_[copy]);
    if (sync_(directory_) != 0) return failed("rewrite", copy);
  }
  end_change();
  compacted_size_ = sections.bytes().size();
  catalog_entries_ = entry_bytes_ = 0;
  count(replay.shards);
  return {};
}

Status Catalog::replace(std::size_t copy, const SectionWriter& sections) {
  ::unlinkat(directory_, kUnfinishedCopy, 0);
  os::Descriptor file(
      ::openat(directory_, kUnfinishedCopy, O_WRONLY | O_CREAT | O_EXCL | kCopyFlags, 0600));
  if (!file || ::fchmod(file.get(), 0600) != 0 ||
      !os::write_whole(file.get(), sections.bytes(), 0) || sync_(file.get()) != 0 ||
      ::renameat(directory_, kUnfinishedCopy, directory_, kCopyNames[copy]) != 0) {
    Status failure = failed("rewrite", copy);
    ::unlinkat(directory_, kUnfinishedCopy, 0);
    return failure;
  }
  begin_change(sections);
  files_[copy] = std::move(file);
  return {};
}

// On a volume that others have filled, a removal must be recorded before its space can return. So
// this uses the pages that the copy has, and keeps a reserve of them, which others would take.
Status Catalog::overwrite(std::size_t copy, const SectionWriter& sections) {
  const int fd = files_[copy].get();
  const std::uint64_t end = sections.bytes().size();
  struct stat now{};
  errno = ENOSPC;  // Which is why a deleted or hard-linked one could not be replaced.
  if (::fstat(fd, &now) != 0 || now.st_nlink != 1) return failed("rewrite", copy);
  const auto size = static_cast<std::uint64_t>(now.st_size);
  // Nothing is overwritten until all of it is sure to fit.
  if (!write_zeros(fd, size, end)) return failed("rewrite", copy);
  if (sync_(files_[1 - copy].get()) != 0) return failed("sync", 1 - copy);
  begin_change(sections);
  const std::uint64_t kept = std::min(size, end + 2 * kReserve);
  if (!os::write_whole(fd, sections.bytes(), 0) || !write_zeros(fd, end, kept) ||
      (kept < size && ::ftruncate(fd, static_cast<off_t>(kept)) != 0) || sync_(fd) != 0) {
    return failed("rewrite", copy);
  }
  return {};
}

void Catalog::count(std::span<const ShardRecord> records) {
  for (const ShardRecord& record : records) {
    catalog_entries_ += record.catalog_entries;
    entry_bytes_ += record.catalog_entries == 0 ? 0 : record.bytes.size();
  }
}

Status Catalog::compact_if_wasteful(std::uint64_t blocks, bool up_to_date) {
  std::uint64_t needed = catalog_entries_ == 0 ? 0
                                               : std::min(blocks, catalog_entries_) *
                                                     (entry_bytes_ / catalog_entries_ + 1);
  if (!up_to_date) needed = std::max(needed, compacted_size_);
  if (needs_rewrite_ || std::ranges::max(ends_) <= needed + needed / 2 + kToleratedWaste) return {};
  return read_and_rewrite({});
}

Status Catalog::remove() const {
  ::unlinkat(directory_, CommitNote::kFileName, 0);
  ::unlinkat(directory_, kUnfinishedCopy, 0);
  for (std::size_t copy = 0; copy < kCopyNames.size(); ++copy) {
    if (::unlinkat(directory_, kCopyNames[copy], 0) != 0 && errno != ENOENT)
      return failed("remove", copy);
  }
  return {};
}

}  // namespace spillway::iouring
