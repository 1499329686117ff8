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

void SpillFiles::adopt(std::span<const Location> live, std::span<const Directories::Found> on_disk,
                       Directories& directories) {
  for (const Location& location : live) {
    if (location.file != 0) add_copy(location);
    last_id_ = std::max(last_id_, location.file);
  }
  for (const Directories::Found& found : on_disk) {
    if (found.file != kUnfinishedFile) last_id_ = std::max(last_id_, found.file);
    File& file = files_[found.file];
    file.written = found.size;
    if (file.copies_on_page.empty()) {
      charge(file, found.allocated);
    } else {
      note_gaps(found.file, file);
      if (found.size < file.copies_on_page.size() * kPage) note_lost(found.file);
    }
    remove_if_unused(found.file, file);
  }
  note_absent(on_disk, directories);
}

void SpillFiles::note_absent(std::span<const Directories::Found> on_disk,
                             Directories& directories) {
  std::unordered_set<std::uint32_t> present;
  for (const Directories::Found& found : on_disk) present.insert(found.file);
  for (auto& [id, file] : files_) {
    if (present.contains(id)) continue;
    note_lost(id);
    if (!directories.any_away()) continue;
    file.unseen = true;
    ++unseen_files_;
    directories.note_unseen(id);
  }
}

void SpillFiles::note_gaps(std::uint32_t id, const File& pack) {
  std::uint64_t gap = 0;
  for (std::uint64_t page = 0; page < pack.copies_on_page.size(); ++page) {
    if (pack.copies_on_page[page] == 0) continue;
    if (gap < page * kPage)
      note_dead({.file = id, .begin = gap, .end = page * kPage, .urgent = true});
    gap = (page + 1) * kPage;
  }
  if (gap < pack.written)
    note_dead({.file = id, .begin = gap, .end = round_up(pack.written, kPage), .urgent = true});
}

// A file's name decides its directory, so ids are skipped until one lands there.
Result<std::uint32_t> SpillFiles::next_id_in(const Directories& directories,
                                             std::size_t directory) {
  const Guard guard(mutex_);
  std::uint32_t id = last_id_;
  for (std::size_t misses = 0; misses < 1000 * directories.count();) {
    ++id;
    if (id == 0 || id == kUnfinishedFile || files_.contains(id)) continue;
    if (directories.directory_of(id) == directory) return last_id_ = id;
    ++misses;
  }
  return Status(Code::kIo, "no file name hashes to " + directories.root_path(directory) +
                               "; use a number of spill directories that 31 does not divide");
}

const SpillFiles::File* SpillFiles::find(std::uint32_t file) const {
  const auto found = files_.find(file);
  return found == files_.end() || found->second.removing ? nullptr : &found->second;
}

SpillFiles::File* SpillFiles::find(std::uint32_t file) {
  return const_cast<File*>(std::as_const(*this).find(file));
}

void SpillFiles::add_file(std::uint32_t file) {
  const Guard guard(mutex_);
  files_[file].holds = 1;
}

bool SpillFiles::hold(std::uint32_t file) {
  const Guard guard(mutex_);
  File* const found = find(file);
  if (found != nullptr) ++found->holds;
  return found != nullptr;
}

bool SpillFiles::hold_pack(std::uint32_t file) {
  const Guard guard(mutex_);
  File* const pack = find(file);
  if (pack == nullptr || pack->lost || pack->taken_as_thin) return false;
  ++pack->holds;
  return true;
}

void SpillFiles::let_go(std::uint32_t file) {
  const Guard guard(mutex_);
  --files_.at(file).holds;
  remove_if_unused(file, files_.at(file));
}

std::vector<std::uint32_t> SpillFiles::ids() const {
  const Guard guard(mutex_);
  std::vector<std::uint32_t> ids;
  ids.reserve(files_.size());
  for (const auto& [id, file] : files_) ids.push_back(id);
  return ids;
}

std::optional<std::uint64_t> SpillFiles::written_length(std::uint32_t file) const {
  const Guard guard(mutex_);
  const File* const found = find(file);
  return found == nullptr || found->lost ? std::nullopt : std::optional(found->written);
}

void SpillFiles::note_written(std::uint32_t file, std::uint64_t end) {
  const Guard guard(mutex_);
  if (File* const found = find(file)) found->written = std::max(found->written, end);
}

bool SpillFiles::is_being_removed(std::uint32_t file) const {
  const Guard guard(mutex_);
  return find(file) == nullptr;
}

bool SpillFiles::is_lost(std::uint32_t file) const {
  if (lost_files_ == 0) return false;
  const Guard guard(mutex_);
  const auto found = files_.find(file);
  return found != files_.end() && found->second.lost;
}

void SpillFiles::note_lost(std::uint32_t file) {
  const Guard guard(mutex_);
  File* const found = find(file);
  if (found == nullptr || std::exchange(found->lost, true)) return;
  ++lost_files_;
  pass_over(*found);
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
  const Guard guard(mutex_);
  return density_.kept > density_.live + density_.live / 3 + kToleratedPackWaste;
}

// The thinnest first, and only until the whole is well below the mark, as the others get cheaper
// by waiting.
std::vector<ThinPack> SpillFiles::take_thin_packs(std::uint64_t most_bytes) {
  const Guard guard(mutex_);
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
    packs.push_back({id, pack.keeps_dead_pages});
    pack.taken_as_thin = true;
    copies += pack.copies;
    pass_over(pack);
  }
  return packs;
}

bool SpillFiles::was_taken_as_thin(std::uint32_t file) const {
  const Guard guard(mutex_);
  const auto found = files_.find(file);
  return found != files_.end() && found->second.taken_as_thin;
}

std::uint64_t SpillFiles::size_of(const Location& location) const {
  if (!has_own_file(location)) return location.length;
  const Guard guard(mutex_);
  const File* const found = find(location.file);
  return found == nullptr ? 0 : found->charged;
}

void SpillFiles::reconsider_packs() {
  const Guard guard(mutex_);
  for (auto& [id, file] : files_) change_density(file, 0, 0);
}

void SpillFiles::charge(File& file, std::uint64_t bytes) {
  file.charged += bytes;
  used_ += bytes;
  ever_charged_ += bytes;
  if (file.copies_on_page.empty()) copy_bytes_ += bytes;
}

void SpillFiles::add_copy(const Location& location) {
  const Guard guard(mutex_);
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
  const Guard guard(mutex_);
  File& entry = files_.at(file);
  std::uint64_t& before = entry.frames[frame];
  if (bytes > before) charge(entry, bytes - std::exchange(before, bytes));
}

void SpillFiles::charge_like(std::uint32_t file, std::uint32_t original) {
  const Guard guard(mutex_);
  const File* const found = find(original);
  if (found == nullptr) return;
  files_.at(file).frames = found->frames;
  charge(files_.at(file), found->charged);
}

void SpillFiles::release(const Location& location) {
  const Guard guard(mutex_);
  File* const file = find(location.file);
  if (file == nullptr || file->copies == 0) return;
  if (has_own_file(location) ? file->copies_on_page.empty() : drop_pages(*file, location))
    --file->copies;
  remove_if_unused(location.file, *file);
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
  if (begin < end) note_dead({location.file, false, begin, end, end - begin});
  change_density(pack, -location.length, begin < end ? begin - end : 0);
  return true;
}

void SpillFiles::remove_if_unused(std::uint32_t id, File& file) {
  if (file.copies != 0 || file.holds != 0) return;
  file.removing = true;
  if (file.copies_on_page.empty()) copy_bytes_ -= file.charged;
  pass_over(file);
  if (file.unseen) --unseen_files_;
  put_off_.erase(id);
  note_dead({.file = id, .whole = true});
}

void SpillFiles::note_dead(const DeadSpace& dead) {
  dead_.push_back(dead);
  ++unreclaimed_;
}

std::vector<DeadSpace> SpillFiles::take_dead_space() {
  const Guard guard(mutex_);
  return std::exchange(dead_, {});
}

void SpillFiles::note_reclaimed(const DeadSpace& dead, Outcome outcome) {
  const Guard guard(mutex_);
  if (dead.whole) {
    used_ -= files_.at(dead.file).charged;
    files_.erase(dead.file);
  } else if (File* const pack = find(dead.file); pack != nullptr && outcome == Outcome::kFreed) {
    pack->charged -= dead.charged;
    used_ -= dead.charged;
  } else if (pack != nullptr && dead.charged != 0) {
    pack->keeps_dead_pages = true;
    change_density(*pack, 0, dead.charged);
    if (outcome == Outcome::kPutOff) put_off_[dead.file].push_back(dead);
  }
  --unreclaimed_;
}

void SpillFiles::recall_put_off() {
  const Guard guard(mutex_);
  for (auto& [file, holes] : std::exchange(put_off_, {})) {
    for (DeadSpace& hole : holes) {
      change_density(files_.at(file), 0, -hole.charged);
      hole.urgent = true;
      note_dead(hole);
    }
  }
}

}  // namespace spillway::iouring
