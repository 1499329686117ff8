#include "shm/coordinator/persist/unsynced_copies.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "shm/store/directory/name.hpp"

namespace spillway::coordinator {

UnsyncedCopies::UnsyncedCopies(const segment::Segment& segment, iouring::SpillStore& disk,
                               const Inheritance& inheritance)
    : segment_(segment), disk_(disk), last_inherited_file_(inheritance.last_file) {
  for (const iouring::Location& copy : inheritance.unlisted)
    inherited_[copy.file].insert(copy.offset);
}

std::map<std::uint32_t, std::vector<UnsyncedCopies::Suspect>> UnsyncedCopies::find_suspects(
    const Commit& commit) const {
  std::map<std::uint32_t, std::vector<Suspect>> by_file;
  for (const std::uint32_t file : std::set(commit.files.begin(), commit.files.end())) {
    const bool suspect = file <= last_inherited_file_
                             ? inherited_.contains(file)
                             : written_again_.contains(file) || disk_.has_failed_to_sync(file);
    if (suspect) by_file.try_emplace(file);
  }
  if (by_file.empty()) return by_file;
  std::vector<iouring::ShardRecord> records;
  iouring::split_records(commit.records, records);
  std::vector<iouring::CatalogEntry> catalog_entries;
  for (const iouring::ShardRecord& record : records) {
    catalog_entries.clear();
    iouring::append_entries(record, catalog_entries);
    for (const iouring::CatalogEntry& catalog_entry : catalog_entries) {
      const auto [file, offset, length] = catalog_entry.copy;
      const auto found = by_file.find(file);
      if (found != by_file.end() &&
          (file > last_inherited_file_ || inherited_.at(file).contains(offset))) {
        found->second.push_back({record.shard, catalog_entry});
      }
    }
  }
  std::erase_if(by_file, [](const auto& entry) { return entry.second.empty(); });
  return by_file;
}

std::size_t UnsyncedCopies::verify(std::vector<Suspect>& suspects, Source source) const {
  iouring::CopyVerifier verifier(segment_.preamble.spill_directories(),
                                 segment_.shape.spill_sub_directories, source);
  const iouring::Location& last = suspects.back().catalog_entry.copy;
  std::size_t sound = 0;
  for (auto& [shard, catalog_entry, verdict] : suspects) {
    verdict = verifier.verify(
        catalog_entry.copy, catalog_entry.name, catalog_entry.size, last.offset + last.length,
        [&](std::uint64_t) { segment_.control.saving.steps.add_among_other_writers(); });
    sound += verdict.ok() ? 1 : 0;
  }
  return sound;
}

Status UnsyncedCopies::secure(std::uint32_t file, std::vector<Suspect>& suspects) {
  const std::size_t on_device =
      disk_.has_failed_to_sync(file) ? 0 : verify(suspects, Source::kDevice);
  if (on_device == suspects.size() || verify(suspects, Source::kPageCache) <= on_device) return {};
  written_again_.insert(file);
  Status written =
      disk_.write_again(file, [&] { segment_.control.saving.steps.add_among_other_writers(); });
  if (written) verify(suspects, Source::kPageCache);  // The cache may have dropped some meanwhile.
  return written;
}

void UnsyncedCopies::vet(Commit& commit) {
  std::vector<Suspect> lost;
  for (auto& [file, suspects] : find_suspects(commit)) {
    std::ranges::sort(suspects, {},
                      [](const Suspect& one) { return one.catalog_entry.copy.offset; });
    const Status secured = secure(file, suspects);
    const std::size_t lost_before = lost.size();
    for (const Suspect& suspect : suspects) {
      if (!secured) {
        commit.withhold(suspect.shard, secured);
      } else if (suspect.verdict.code() == Code::kCorrupt) {
        lost.push_back(suspect);
      } else if (!suspect.verdict) {
        commit.withhold(suspect.shard, suspect.verdict);
      } else if (const auto offsets = inherited_.find(file); offsets != inherited_.end()) {
        offsets->second.erase(suspect.catalog_entry.copy.offset);
        if (offsets->second.empty()) inherited_.erase(offsets);
      }
    }
    if (!secured || lost.size() != lost_before) commit.damaged_files.push_back(file);
  }
  if (lost.empty()) return;
  const Status reason(
      Code::kIo,
      fmt::format("the disk lost blocks before they were saved; put them again or remove them. "
                  "Until then a reopened store has those names as they were last saved. "
                  "`spillway check` lists them ({} here, such as {})",
                  lost.size(), store::quote_name(lost.front().catalog_entry.name)));
  for (const Suspect& suspect : lost) commit.withhold(suspect.shard, reason);
}

}  // namespace spillway::coordinator
