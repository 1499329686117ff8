#include "shm/coordinator/persist/adoption.hpp"

#include <algorithm>
#include <unordered_map>

#include "iouring/verify.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/disk/jobs.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/persist/shards.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::coordinator {
namespace {

using iouring::CatalogEntry;
using iouring::Location;

// A saved block whose copy is not the listed one, as after repacking.
struct MovedBlock {
  store::Id id;
  std::string name;
  std::uint64_t size;
  Location copy;
};

std::pair<std::uint32_t, std::uint64_t> place_in_files(const Location& copy) {
  return {copy.file, copy.offset};
}

bool is_among(const std::vector<Location>& sorted, const Location& copy) {
  return std::ranges::binary_search(sorted, place_in_files(copy), {}, place_in_files);
}

bool is_sealed_with_copy(const store::BlockEntry& entry) {
  return entry.phase() == store::Phase::kSealed && entry.copy() == store::Copy::kPresent;
}

// A seal's time is in whole seconds, and by a clock that lags a little.
bool was_saved(const segment::Segment& segment, store::Id id) {
  const std::uint64_t unsaved_since = segment.control.saving.unsaved_since_ms();
  return store::is_lasting(segment.entries[id]) &&
         (unsaved_since == 0 ||
          std::uint64_t{store::times_of(segment, id).sealed_at} + 1 < unsaved_since / 1000);
}

// A block in memory drops such a copy, or it would be evicted without a write.
Result<std::vector<MovedBlock>> distrust_unlisted_copies(store::Lock& lock,
                                                         const std::vector<Location>& listed) {
  const segment::Segment& segment = lock.segment;
  std::vector<MovedBlock> moved;
  if (Status acquired = lock.acquire({}); !acquired) return acquired;
  for (store::Id id = segment::kFirstBlockRow; id <= lock.control.blocks.high_water; ++id) {
    const store::BlockEntry& entry = lock.entry(id);
    const auto is_unlisted = [&] {
      return is_sealed_with_copy(entry) && !is_among(listed, store::disk_copy_of(entry));
    };
    if (Status latched = is_unlisted() ? store::latch_row(lock, id, {}) : Status(); !latched)
      return latched;
    if (is_unlisted()) {
      if (store::is_cached(entry.condition)) {
        store::lose_copy(lock, id);
      } else if (was_saved(segment, id)) {
        moved.push_back({id, store::name_of(segment, id), segment.keys[id].extent.length(),
                         store::disk_copy_of(entry)});
      }
    }
    if (Status paced = lock.pace({}); !paced) return paced;
  }
  lock.release();
  return moved;
}

// The listed copy is kept until its successor is listed, so it is still there.
Status undo_lost_moves(store::Lock& lock, std::vector<MovedBlock>& moved,
                       const std::vector<CatalogEntry>& catalog_entries) {
  const segment::Segment& segment = lock.segment;
  std::unordered_map<std::string_view, const MovedBlock*> lost;
  if (!moved.empty() && !catalog_entries.empty()) {
    std::ranges::sort(moved, {},
                      [](const MovedBlock& block) { return place_in_files(block.copy); });
    iouring::CopyVerifier verifier(segment.preamble.spill_directories(),
                                   segment.shape.spill_sub_directories);
    for (const MovedBlock& block : moved) {
      if (verifier.verify(block.copy, block.name, block.size, iouring::kPackSize).code() ==
          Code::kCorrupt)
        lost.emplace(block.name, &block);
    }
  }
  if (lost.empty()) return {};
  if (Status acquired = lock.acquire({}); !acquired) return acquired;
  for (const CatalogEntry& catalog_entry : catalog_entries) {
    if (const auto found = lost.find(catalog_entry.name); found != lost.end()) {
      const MovedBlock& block = *found->second;
      if (Status latched = store::latch_row(lock, block.id, {}); !latched) return latched;
      const store::BlockEntry& entry = lock.entry(block.id);
      if (is_sealed_with_copy(entry) && store::disk_copy_of(entry) == block.copy &&
          catalog_entry.size == block.size && catalog_entry.type == entry.type &&
          catalog_entry.sealed_at == store::times_of(segment, block.id).sealed_at) {
        store::set_disk_copy(lock, block.id, catalog_entry.copy);
      }
    }
    if (Status paced = lock.pace({}); !paced) return paced;
  }
  lock.release();
  return {};
}

}  // namespace

Result<std::vector<Location>> reconcile_with_catalog(
    store::Lock& lock, const std::vector<CatalogEntry>& catalog_entries, Inheritance& inheritance) {
  std::vector<Location> listed(catalog_entries.size());
  std::ranges::transform(catalog_entries, listed.begin(), &CatalogEntry::copy);
  std::ranges::sort(listed, {}, place_in_files);
  Result<std::vector<MovedBlock>> moved = distrust_unlisted_copies(lock, listed);
  if (!moved) return moved.status();
  if (Status undone = undo_lost_moves(lock, *moved, catalog_entries); !undone) return undone;
  if (Status acquired = lock.acquire({}); !acquired) return acquired;
  Result<std::vector<Location>> copies = store::all_disk_copies(lock, {});
  if (!copies) return copies;
  for (const CatalogEntry& catalog_entry : catalog_entries) {
    if (is_among(*copies, catalog_entry.copy)) continue;
    inheritance.retired.push_back(
        {iouring::shard_of(store::Name(catalog_entry.name).hash), catalog_entry.copy});
  }
  std::ranges::set_difference(*copies, listed, std::back_inserter(inheritance.unlisted), {},
                              place_in_files, place_in_files);
  return copies;
}

}  // namespace spillway::coordinator
