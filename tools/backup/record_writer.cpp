#include "tools/backup/record_writer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "iouring/placement.hpp"
#include "shm/os/files.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::tools {
namespace {

constexpr const char* kNoRoomRemedy = "free space there, or back up to another volume";

// A compressed record is aligned by its own size.
std::uint64_t first_record_offset(const iouring::CatalogEntry& block, std::uint64_t from) {
  const std::uint64_t stored =
      iouring::has_own_file(block.copy) ? block.size : std::min(block.size, block.copy.length);
  return iouring::record_offset(block.name, stored, from);
}

}  // namespace

RecordWriter::RecordWriter(iouring::Directories files, std::uint64_t total_bytes,
                           iouring::Catalog::Sync sync)
    : files_(std::move(files)),
      pack_size_(iouring::pack_size_for(total_bytes)),
      sync_(std::move(sync)) {}

Status RecordWriter::begin_block(const iouring::CatalogEntry& block, bool prefers_own_file) {
  if (Status ready = current_ == &own_ ? close(own_) : take_back_unended(pack_); !ready)
    return ready;
  const std::uint64_t frames = iouring::frame_count(block.size);
  current_ = frames > 1 && prefers_own_file ? &own_ : &pack_;
  const std::uint64_t end =
      first_record_offset(block, pack_.kept) + frames * iouring::kPage + block.size;
  if (Status closed = current_ == &pack_ && end > pack_size_ ? close(pack_) : Status(); !closed)
    return closed;
  next_record_ = block_offset_ = first_record_offset(block, current_->kept);
  return {};
}

Status RecordWriter::add_record(std::span<const std::byte> start, std::span<const std::byte> rest) {
  File& file = *current_;
  if (Status created = file.id == 0 ? create(file) : Status(); !created) return created;
  // A compressed frame leaves a hole behind it.
  if (file.pending.size() >= kMiB || next_record_ - file.end() > iouring::kPage) {
    if (Status written = write_pending(file); !written) return written;
    file.pending_at = next_record_;
  }
  file.pending.resize(next_record_ - file.pending_at);
  for (const auto part : {start, rest})
    file.pending.insert(file.pending.end(), part.begin(), part.end());
  next_record_ += iouring::kFrameStride;
  return {};
}

iouring::Location RecordWriter::end_block() {
  File& file = *current_;
  file.kept = file.end();
  return {file.id, block_offset_, current_ == &own_ ? 0 : file.kept - block_offset_};
}

Status RecordWriter::finish() {
  const Status closed = close(own_);
  return closed ? close(pack_) : closed;
}

Status RecordWriter::create(File& file) {
  Result<os::Descriptor> fd = files_.create_file(++last_id_, O_WRONLY);
  if (fd.code() == Code::kNoSpace)
    return os::io_error(ENOSPC, "cannot create " + files_.path_of(last_id_), kNoRoomRemedy);
  if (!fd) return fd.status();
  file.id = last_id_;
  file.fd = std::move(*fd);
  return {};
}

Status RecordWriter::write_pending(File& file) {
  if (file.pending.empty()) return {};
  const auto begin = static_cast<off_t>(file.pending_at);
  const std::span bytes(reinterpret_cast<const char*>(file.pending.data()), file.pending.size());
  if (!os::write_whole(file.fd.get(), bytes, file.pending_at)) return failed(file);
  file.pending_at += bytes.size();
  // So that the disk writes while we read on.
  ::sync_file_range(file.fd.get(), begin, static_cast<off_t>(file.pending.size()),
                    SYNC_FILE_RANGE_WRITE);
  file.pending.clear();
  return {};
}

Status RecordWriter::take_back_unended(File& file) {
  if (file.kept >= file.pending_at) {
    file.pending.resize(file.kept - file.pending_at);
    return {};
  }
  file.pending.clear();
  file.pending_at = file.kept;
  return ::ftruncate(file.fd.get(), static_cast<off_t>(file.kept)) == 0 ? Status() : failed(file);
}

Status RecordWriter::close(File& file) {
  if (file.id == 0) return {};
  if (file.kept == 0) return files_.remove_file(std::exchange(file, {}).id);
  Status written = take_back_unended(file);
  if (written) written = write_pending(file);
  if (!written) return written;
  // A store takes a file that ends within a page for one that was cut.
  const auto size = static_cast<off_t>(iouring::round_up(file.kept, iouring::kPage));
  if (::ftruncate(file.fd.get(), size) != 0 || sync_(file.fd.get()) != 0) return failed(file);
  ::posix_fadvise(file.fd.get(), 0, 0, POSIX_FADV_DONTNEED);
  file = {};
  return {};
}

Status RecordWriter::failed(const File& file) const {
  const int error = errno;
  return os::io_error(error, "cannot write " + files_.path_of(file.id), kNoRoomRemedy);
}

}  // namespace spillway::tools
