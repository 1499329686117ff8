#include "iouring/files/spill_files.hpp"

#include <algorithm>
#include <unordered_set>

#include "iouring/format/page.hpp"
#include "iouring/format/record.hpp"

namespace spillway::iouring {
namespace {

// Less waste than this is not worth a walk of the store's directory.
constexpr std::uint64_t kToleratedPackWaste = 256 * kKiB;
// Bounds the list that the caller makes of them.
constexpr std::uint64_t kMaxCopiesToRepack = 1U << 17U;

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
    if (found.file != kUnfinishedFile) last_id_ = std::max(last_id_, found.file);
    File& file = files_[found.file];
    file.length = {.written = found.size, .sized = found.size};
    if (file.copies_on_page.empty()) {
      charge(file, found.allocated);
    } else {
      punch_gaps(found.file, file);
      if (found.size < file.copies_on_page.size() * kPage) note_lost(found.file);
    }
    if (file.copies == 0) remove(found.file, file);
  }
  note_absent(on_disk);
}

void SpillFiles::note_absent(std::span<const Directories::Found> on_disk) {
  std::unordered_set<std::uint32_t> present;
  for (const Directories::Found& found : on_disk) present.insert(found.file);
  for (auto& [id, file] : files_) {
    if (present.contains(id)) continue;
    note_lost(id);
    if (!directories_.any_away()) continue;
    file.unseen = true;
    ++unseen_files_;
    directories_.note_unseen(id);
  }
}

void SpillFiles::punch_gaps(std::uint32_t id, const File& pack) {
  std::uint64_t gap = 0;
  for (std::uint64_t page = 0; page < pack.copies_on_page.size(); ++page) {
    if (pack.copies_on_page[page] == 0) continue;
    if (gap < page * kPage) reclaimer_.punch(id, gap, page * kPage, 0);
    gap = (page + 1) * kPage;
  }
  if (gap < pack.length.sized) reclaimer_.punch(id, gap, round_up(pack.length.sized, kPage), 0);
}

// A file's name decides its directory, so ids are skipped until one lands there.
Result<std::uint32_t> SpillFiles::next_id_in(std::size_t directory) {
  std::uint32_t id = last_id_;
  for (std::size_t misses = 0; misses < 1000 * directories_.count();) {
    ++id;
    if (id == 0 || id == kUnfinishedFile || files_.contains(id)) continue;
    if (directories_.directory_of(id) == directory) return last_id_ = id;
    ++misses;
  }
  return Status(Code::kIo, "no file name hashes to " + directories_.root_path(directory) +
                               "; use a number of spill directories that 31 does not divide");
}

void SpillFiles::add_file(std::uint32_t file, os::Descriptor fd, std::uint64_t size) {
  files_[file].length.sized = size;
  open_.keep_created(file, std::move(fd));
}

void SpillFiles::remove_if_empty(std::uint32_t file) {
  if (has(file) && files_.at(file).copies == 0) remove(file, files_.at(file));
}

bool SpillFiles::has(std::uint32_t file) const {
  const auto found = files_.find(file);
  return found != files_.end() && !found->second.removing;
}

std::vector<std::uint32_t> SpillFiles::ids() const {
  std::vector<std::uint32_t> ids;
  ids.reserve(files_.size());
  for (const auto& [id, file] : files_) ids.push_back(id);
  return ids;
}

Awaited<int> SpillFiles::borrow(std::uint32_t file, Access access) {
  if (!has(file) || (access == Access::kWrite && is_lost(file))) return directories_.missing(file);
  Awaited<int> fd = open_.borrow(file, access);
  if (fd && fd->code() == Code::kCorrupt) note_lost(file);
  return fd;
}

bool SpillFiles::is_lost(std::uint32_t file) const {
  if (lost_files_ == 0) return false;
  const auto found = files_.find(file);
  return found != files_.end() && found->second.lost;
}

void SpillFiles::note_lost(std::uint32_t file) {
  if (!has(file) || std::exchange(files_.at(file).lost, true)) return;
  ++lost_files_;
  open_.close(file);
  pass_over(files_.at(file));
}

void SpillFiles::change_density(File& pack, std::uint64_t live, std::uint64_t kept) {
  copy_bytes_ += live;
  pack.density.live += live;
  pack.density.kept += kept;
  if (pack.lost || pack.removing) return;
  const bool returns = std::exchange(pack.passed_over, false);
  density_.live += returns ? pack.density.live : live;
  density_.kept += returns ? pack.density.kept : kept;
}

void SpillFiles::pass_over(File& pack) {
  if (std::exchange(pack.passed_over, true)) return;
  density_.live -= pack.density.live;
  density_.kept -= pack.density.kept;
}

bool SpillFiles::has_thin_packs() const {
  return density_.kept > density_.live + density_.live / 3 + kToleratedPackWaste;
}

// The thinnest first, and only until the whole is well below the mark, as the others get cheaper
// by waiting.
std::vector<ThinPack> SpillFiles::take_thin_packs(std::uint64_t most_bytes) {
  std::vector<std::pair<double, std::uint32_t>> by_use;
  for (const auto& [id, file] : files_) {
    const auto [live, kept] = file.density;
    if (!file.passed_over && kept > live + live / 3)
      by_use.emplace_back(static_cast<double>(live) / static_cast<double>(kept), id);
  }
  std::ranges::sort(by_use);
  const std::uint64_t acceptable_waste = density_.live / 5;
  std::vector<ThinPack> packs;
  std::uint64_t copies = 0;
  std::uint64_t bytes = 0;
  for (const auto& [use, id] : by_use) {
    if (density_.kept <= density_.live + acceptable_waste || copies >= kMaxCopiesToRepack) break;
    File& pack = files_.at(id);
    bytes += pack.density.live;
    if (bytes > most_bytes && !packs.empty()) break;
    packs.push_back({id, pack.takes_no_holes});
    pack.taken_as_thin = true;
    copies += pack.copies;
    pass_over(pack);
  }
  return packs;
}

bool SpillFiles::was_taken_as_thin(std::uint32_t file) const {
  const auto found = files_.find(file);
  return found != files_.end() && found->second.taken_as_thin;
}

std::uint64_t SpillFiles::size_of(const Location& location) const {
  return has_own_file(location) && has(location.file) ? charge_of(location.file) : location.length;
}

void SpillFiles::reconsider_packs() {
  for (auto& [id, file] : files_) change_density(file, 0, 0);
}

void SpillFiles::charge(File& file, std::uint64_t bytes) {
  file.charged += bytes;
  used_ += bytes;
  ever_charged_ += bytes;
  if (file.copies_on_page.empty()) copy_bytes_ += bytes;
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
  std::uint64_t fresh = 0;
  for (std::uint64_t page = pages.first; page < pages.end; ++page) {
    if (file.copies_on_page[page]++ == 0) fresh += kPage;
  }
  charge(file, fresh);
  if (pages.end != 0) change_density(file, location.length, fresh);
}

void SpillFiles::charge_frame(std::uint32_t file, std::uint64_t frame, std::uint64_t bytes) {
  File& entry = files_.at(file);
  std::uint64_t& before = entry.frames[frame];
  if (bytes > before) charge(entry, bytes - std::exchange(before, bytes));
}

void SpillFiles::charge_like(std::uint32_t file, std::uint32_t original) {
  files_.at(file).frames = files_.at(original).frames;
  charge(files_.at(file), charge_of(original));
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
  change_density(pack, -location.length, begin < end ? begin - end : 0);
  return true;
}

void SpillFiles::remove(std::uint32_t id, File& file) {
  file.removing = true;
  if (file.copies_on_page.empty()) copy_bytes_ -= file.charged;
  pass_over(file);
  if (file.unseen) --unseen_files_;
  open_.close(id);
  reclaimer_.remove(id);
}

void SpillFiles::collect_reclaimed() {
  for (const Reclaimer::Outcome& outcome : reclaimer_.collect()) {
    File& file = files_.at(outcome.file);
    credit(file, outcome.removed ? file.charged : outcome.freed);
    if (outcome.unfreed > 0) {
      file.takes_no_holes = true;
      change_density(file, 0, outcome.unfreed);
    }
    if (outcome.removed) files_.erase(outcome.file);
    if (outcome.status.code() == Code::kIo && !std::exchange(warned_, true)) {
      warn_(outcome.status.message() + "; dead spill space is given back late");
    }
  }
}

}  // namespace spillway::iouring
