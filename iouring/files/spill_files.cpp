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

// Records are aligned, and each write and pack ends on a page.
std::uint64_t with_padding(std::uint64_t live) { return live + live / 16 + kPage; }

}  // namespace

// The padding in a dense pack would only be written again.
std::uint64_t SpillFiles::File::waste() const {
  if (!dense) return minus_or_zero(charged, live);
  const double dead_part = static_cast<double>(added - live) / static_cast<double>(added);
  return static_cast<std::uint64_t>(static_cast<double>(charged) * dead_part);
}

bool SpillFiles::Totals::are_thin() const {
  return fresh_waste > (fresh_charged - fresh_waste) / 3 + kToleratedPackWaste;
}

void SpillFiles::count(const File& file, int sign) {
  const auto add = [sign](std::uint64_t& total, std::uint64_t bytes) {
    total = sign > 0 ? total + bytes : total - bytes;
  };
  if (!file.removing) add(totals_.copy_bytes, file.is_pack() ? file.live : file.charged);
  if (!file.can_be_repacked()) return;
  add(totals_.waste, file.waste());
  if (file.passed_over) return;
  add(totals_.fresh_waste, file.waste());
  add(totals_.fresh_charged, file.charged);
}

template <typename Edit>
void SpillFiles::change(File& file, Edit edit) {
  count(file, -1);
  edit();
  count(file, 1);
}

void SpillFiles::adopt(std::span<const Location> live, std::span<const Directories::Found> on_disk,
                       Directories& directories) {
  for (const Location& location : live) {
    if (location.file != 0) add_copy(location);
    last_id_ = std::max(last_id_, location.file);
  }
  largest_pack_ = 0;
  for (const Directories::Found& found : on_disk) {
    if (found.file != kUnfinishedFile) last_id_ = std::max(last_id_, found.file);
    File& file = files_[found.file];
    file.written = found.size;
    // So far it is charged up to its last copy.
    if (found.size < file.charged) note_lost(found.file);
    // Earlier releases punched holes in packs, so the length says little.
    change(file, [&] { used_ -= std::exchange(file.charged, 0); });
    charge(file, std::max(found.allocated, file.live));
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
    change(file, [&absent = file] { absent.unseen = true; });
    ++unseen_files_;
    directories.note_unseen(id);
  }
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

void SpillFiles::note_repacked_into(std::uint32_t file) {
  const Guard guard(mutex_);
  files_.at(file).dense = true;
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

bool SpillFiles::is_lost(std::uint32_t file) const {
  if (lost_files_ == 0) return false;
  const Guard guard(mutex_);
  const auto found = files_.find(file);
  return found != files_.end() && found->second.lost;
}

void SpillFiles::note_lost(std::uint32_t file) {
  const Guard guard(mutex_);
  File* const found = find(file);
  if (found != nullptr && !std::exchange(found->lost, true)) ++lost_files_;
}

std::uint64_t SpillFiles::copy_bytes() const {
  const Guard guard(mutex_);
  return totals_.copy_bytes;
}

std::uint64_t SpillFiles::dead_bytes() const {
  const Guard guard(mutex_);
  return totals_.waste;
}

bool SpillFiles::has_thin_packs() const {
  const Guard guard(mutex_);
  return totals_.are_thin();
}

bool SpillFiles::has_stranded_pack() const {
  const Guard guard(mutex_);
  return std::ranges::any_of(files_, [](const auto& entry) {
    return entry.second.passed_over && !entry.second.removing && !entry.second.lost;
  });
}

// The thinnest first, and no more than is needed, as the others get cheaper by waiting.
Round SpillFiles::begin_round(const RepackingNeed& need, std::uint64_t shortfall, Room room) {
  const Guard guard(mutex_);
  std::vector<std::pair<double, std::uint32_t>> by_waste;
  std::uint64_t all_waste = 0;
  // A pack that is a quarter dead moves three bytes to free one, so a cache drops more blocks
  // first. Aligning large records takes up to 1/64.
  const std::uint64_t part_dead = need.last_resort                        ? 64
                                  : need.can_evict && !totals_.are_thin() ? 2
                                                                          : 4;
  for (const auto& [id, file] : files_) {
    if (!file.can_be_repacked() || file.passed_over) continue;
    const std::uint64_t waste = file.waste();
    if (waste <= file.charged / part_dead || (shortfall != 0 && waste < kPage)) continue;
    by_waste.emplace_back(static_cast<double>(waste) / static_cast<double>(file.charged), id);
    all_waste += waste;
  }
  if (need.last_resort && all_waste < shortfall) return {};
  std::ranges::sort(by_waste, std::greater());

  // Until the whole is well below the mark, and a write that waits has room to spare.
  const std::uint64_t acceptable = (totals_.fresh_charged - totals_.fresh_waste) / 5;
  std::uint64_t wanted = minus_or_zero(totals_.fresh_waste, acceptable);
  if (shortfall != 0) wanted = shortfall + (need.last_resort ? 0 : reserve_bytes());
  Round round;
  std::uint64_t copies = 0;
  std::uint64_t freed = 0;
  for (const auto& [part, id] : by_waste) {
    File& pack = files_.at(id);
    const std::uint64_t live = round.live_bytes + pack.live;
    const bool has_room = with_padding(live) <= room.usual;
    const bool fits = round.packs.empty() ? has_room || live <= room.for_one_pack
                                          : has_room && live <= need.most_bytes;
    if (freed >= wanted || copies >= kMaxCopiesToRepack || !fits) break;
    round.packs.push_back(id);
    round.live_bytes = live;
    copies += pack.copies;
    freed += pack.waste();
    change(pack, [&] { pack.taken_as_thin = pack.passed_over = true; });
  }
  being_repacked_ = round.packs.empty() ? 0 : with_padding(round.live_bytes);
  return round;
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
  for (auto& [id, file] : files_) change(file, [&pack = file] { pack.passed_over = false; });
}

void SpillFiles::charge(File& file, std::uint64_t bytes) {
  change(file, [&] { file.charged += bytes; });
  used_ += bytes;
  ever_charged_ += bytes;
  if (file.shared && file.charged > largest_pack_) largest_pack_ = file.charged;
}

void SpillFiles::add_copy(const Location& location) {
  const Guard guard(mutex_);
  File& file = files_[location.file];
  file.copies = has_own_file(location) ? 1 : file.copies + 1;
  if (has_own_file(location)) return;
  file.shared = file.is_pack();
  change(file, [&] {
    file.live += location.length;
    file.added += location.length;
  });
  const std::uint64_t end = round_up(location.offset + location.length, kPage);
  charge(file, minus_or_zero(end, file.charged));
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
  if (file == nullptr || file->copies == 0 || file->is_pack() == has_own_file(location) ||
      file->live < location.length) {
    return;
  }
  --file->copies;
  change(*file, [&] {
    file->live -= location.length;
    file->passed_over = false;
  });
  remove_if_unused(location.file, *file);
}

void SpillFiles::remove_if_unused(std::uint32_t id, File& file) {
  if (file.copies != 0 || file.holds != 0) return;
  change(file, [&] { file.removing = true; });
  if (file.unseen) --unseen_files_;
  dead_.push_back(id);
}

std::optional<std::uint32_t> SpillFiles::next_dead_file() const {
  const Guard guard(mutex_);
  return dead_.empty() ? std::nullopt : std::optional(dead_.front());
}

void SpillFiles::note_removed(std::uint32_t file) {
  const Guard guard(mutex_);
  const File removed = std::move(files_.extract(file).mapped());
  dead_.pop_front();
  used_ -= removed.charged;
  ++removals_;
  if (!removed.shared || removed.charged < largest_pack_) return;
  std::uint64_t largest = 0;
  for (const auto& [id, other] : files_) {
    if (other.shared) largest = std::max(largest, other.charged);
  }
  largest_pack_ = largest;
}

}  // namespace spillway::iouring
