#include "iouring/files/spill_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "iouring/device/device.hpp"
#include "iouring/format/page.hpp"
#include "iouring/format/record.hpp"

namespace spillway::iouring {
namespace {

// More than can be borrowed at once, so there is always one to close.
constexpr std::size_t kMaxOpenFiles = Device::kMaxRequests + 16;

static_assert(kPage / kFixedHeaderSize + 1 <= UINT8_MAX, "a page's copies are counted in a byte");

struct PageRange {
  std::uint64_t first;
  std::uint64_t end;
};

// Empty for a file of its own, and for a location that no pack can hold.
PageRange pages_of(const Location& location) {
  if (has_own_file(location) || location.offset > kPackSize || location.length > kPackSize) {
    return {0, 0};
  }
  return {location.offset / kPage, round_up(location.offset + location.length, kPage) / kPage};
}

}  // namespace

void SpillFiles::adopt(std::span<const Location> live,
                       std::span<const Directories::Found> on_disk) {
  for (const Location& location : live) {
    if (location.file != 0) add_copy(location);
    last_id_ = std::max(last_id_, location.file);
  }
  for (const Directories::Found& found : on_disk) {
    last_id_ = std::max(last_id_, found.file);
    File& file = files_[found.file];
    file.size = found.size;
    if (file.copies_on_page.empty()) {
      charge(file, found.allocated);
    } else {
      punch_gaps(found.file, file);
    }
    if (file.copies == 0) remove(found.file, file);
  }
}

void SpillFiles::punch_gaps(std::uint32_t id, const File& pack) {
  std::uint64_t gap = 0;
  for (std::uint64_t page = 0; page < pack.copies_on_page.size(); ++page) {
    if (pack.copies_on_page[page] == 0) continue;
    if (gap < page * kPage) reclaimer_.punch(id, gap, page * kPage, 0);
    gap = (page + 1) * kPage;
  }
  if (gap < pack.size) reclaimer_.punch(id, gap, round_up(pack.size, kPage), 0);
}

int SpillFiles::open_flags() const { return O_RDWR | (direct_ ? O_DIRECT : 0); }

// A file's name decides its directory, so ids are skipped until one lands there. 0 if none does.
std::uint32_t SpillFiles::next_id_in(std::size_t directory) {
  std::uint32_t id = last_id_;
  for (std::size_t misses = 0; misses < 1000 * directories_.count();) {
    ++id;
    if (id == 0 || files_.contains(id)) continue;
    if (directories_.directory_of(id) == directory) return last_id_ = id;
    ++misses;
  }
  return 0;
}

Result<std::uint32_t> SpillFiles::create(std::size_t directory) {
  const std::uint32_t id = next_id_in(directory);
  if (id == 0) {
    return Status(Code::kIo, "no file name hashes to " + directories_.root_path(directory) +
                                 "; use a number of spill directories that 31 does not divide");
  }
  auto fd = directories_.create_file(id, open_flags());
  if (!fd) return fd.status();
  files_.try_emplace(id);
  keep_open(id, std::move(*fd));
  return id;
}

bool SpillFiles::has(std::uint32_t file) const {
  const auto found = files_.find(file);
  return found != files_.end() && !found->second.removing;
}

void SpillFiles::keep_open(std::uint32_t file, os::Descriptor fd) {
  if (open_.size() >= kMaxOpenFiles) {
    open_.erase(std::min_element(open_.begin(), open_.end(), [](const auto& a, const auto& b) {
      return std::pair(a.second.borrowers, a.second.last_use) <
             std::pair(b.second.borrowers, b.second.last_use);
    }));
  }
  open_.emplace(file, OpenFile{std::move(fd), 0, ++uses_});
}

Result<int> SpillFiles::borrow(std::uint32_t file) {
  if (!has(file)) return directories_.missing(file);
  if (!open_.contains(file)) {
    auto fd = directories_.open_file(file, open_flags());
    if (!fd) return fd.status();
    keep_open(file, std::move(*fd));
  }
  OpenFile& entry = open_.at(file);
  // What is written to a deleted file would vanish with this descriptor.
  if (struct stat now{}; fstat(entry.fd.get(), &now) == 0 && now.st_nlink == 0) {
    if (entry.borrowers == 0) open_.erase(file);
    return directories_.missing(file);
  }
  ++entry.borrowers;
  entry.last_use = ++uses_;
  return entry.fd.get();
}

void SpillFiles::give_back(std::uint32_t file) {
  if (--open_.at(file).borrowers == 0 && !has(file)) open_.erase(file);
}

// ext4 runs direct writes that grow a file one at a time. Setting the size avoids that without
// taking space, and unlike fallocate does not wait for the writes in flight.
void SpillFiles::extend(std::uint32_t file, std::uint64_t end, std::uint64_t ahead) {
  std::uint64_t& size = files_.at(file).size;
  if (!direct_ || end <= size) return;
  size = end + ahead;
  // If this fails, the write grows the file itself or reports why not.
  [[maybe_unused]] const int result = ftruncate(open_.at(file).fd.get(), static_cast<off_t>(size));
}

void SpillFiles::charge(File& file, std::uint64_t bytes) {
  file.charged += bytes;
  used_ += bytes;
}

void SpillFiles::credit(File& file, std::uint64_t bytes) {
  file.charged -= bytes;
  used_ -= bytes;
}

void SpillFiles::add_copy(const Location& location) {
  File& file = files_[location.file];
  file.copies = has_own_file(location) ? 1 : file.copies + 1;
  const PageRange pages = pages_of(location);
  if (file.copies_on_page.size() < pages.end) file.copies_on_page.resize(pages.end);
  for (std::uint64_t page = pages.first; page < pages.end; ++page) {
    if (file.copies_on_page[page]++ == 0) charge(file, kPage);
  }
}

void SpillFiles::charge_frame(std::uint32_t file, std::uint64_t frame, std::uint64_t bytes) {
  File& entry = files_.at(file);
  std::uint64_t& before = entry.frames[frame];
  if (bytes > before) charge(entry, bytes - std::exchange(before, bytes));
}

void SpillFiles::pin(const Location& location) { ++pins_[{location.file, location.offset}].count; }

void SpillFiles::unpin(const Location& location) {
  const auto pin = pins_.find({location.file, location.offset});
  if (--pin->second.count > 0) return;
  const bool released = pin->second.released;
  pins_.erase(pin);
  if (released) release(location);
}

void SpillFiles::release(const Location& location) {
  if (!has(location.file)) return;
  if (const auto pin = pins_.find({location.file, location.offset}); pin != pins_.end()) {
    pin->second.released = true;
    return;
  }
  File& file = files_.at(location.file);
  const bool dropped =
      has_own_file(location) ? file.copies_on_page.empty() : drop_pages(file, location);
  if (dropped && --file.copies == 0) remove(location.file, file);
}

// False if the location is plainly no live copy of this pack.
bool SpillFiles::drop_pages(File& pack, const Location& location) {
  const PageRange pages = pages_of(location);
  if (pages.end == 0 || pages.end > pack.copies_on_page.size()) return false;
  const auto counts = std::span(pack.copies_on_page).subspan(pages.first, pages.end - pages.first);
  if (std::find(counts.begin(), counts.end(), 0) != counts.end()) return false;
  for (std::uint8_t& count : counts) --count;
  // Only the first and last page can be shared with a neighbour.
  const std::uint64_t begin = (pages.first + (counts.front() == 0 ? 0 : 1)) * kPage;
  const std::uint64_t end = (pages.end - (counts.back() == 0 ? 0 : 1)) * kPage;
  if (begin < end) reclaimer_.punch(location.file, begin, end, end - begin);
  return true;
}

void SpillFiles::remove(std::uint32_t id, File& file) {
  file.removing = true;
  // Closed first, so that the reclaimer's unlink and not our close does the slow freeing.
  if (const auto entry = open_.find(id); entry != open_.end() && entry->second.borrowers == 0) {
    open_.erase(entry);
  }
  reclaimer_.remove(id);
}

void SpillFiles::collect_reclaimed() {
  for (const Reclaimer::Outcome& outcome : reclaimer_.collect()) {
    File& file = files_.at(outcome.file);
    credit(file, outcome.removed ? file.charged : outcome.freed);
    if (outcome.removed) files_.erase(outcome.file);
    if (outcome.status.code() == Code::kIo && !std::exchange(warned_, true)) {
      warn_(outcome.status.message() + "; dead spill space is given back late");
    }
  }
}

}  // namespace spillway::iouring
