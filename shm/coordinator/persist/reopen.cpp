#include "shm/coordinator/persist/reopen.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <span>

#include "shm/coordinator/persist/adoption.hpp"
#include "shm/store/blocks/import.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/persist/shards.hpp"

namespace spillway::coordinator {
namespace {

using iouring::CatalogEntry;
using iouring::Location;

// Their order of use is not kept, and starts as that of their puts.
std::vector<const CatalogEntry*> in_order_of_puts(
    const std::vector<CatalogEntry>& catalog_entries) {
  // Sorted in place of the catalog entries, which are six times the size.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> keys;
  keys.reserve(catalog_entries.size());
  for (const CatalogEntry& catalog_entry : catalog_entries) {
    keys.emplace_back(std::uint64_t{catalog_entry.sealed_at} << 32U | catalog_entry.copy.file,
                      catalog_entry.copy.offset << 32U | keys.size());
  }
  std::ranges::sort(keys);
  std::vector<const CatalogEntry*> ordered;
  ordered.reserve(keys.size());
  for (const auto& key : keys) ordered.push_back(&catalog_entries[key.second & UINT32_MAX]);
  return ordered;
}

// A block's entry, name, bucket and chain each miss the cache. In loops of their own, the misses
// of a run of blocks overlap.
void hash_and_prefetch(const segment::Segment& segment, std::span<const CatalogEntry* const> run,
                       std::vector<store::Name>& names) {
  for (const CatalogEntry* catalog_entry : run) {
    __builtin_prefetch(catalog_entry->name.data());
    __builtin_prefetch(&catalog_entry->copy.length);
  }
  names.clear();
  for (const CatalogEntry* catalog_entry : run)
    store::prefetch_bucket(segment, names.emplace_back(catalog_entry->name));
  for (const store::Name& name : names) store::prefetch_chain(segment, name);
}

Result<std::vector<Location>> enter_entries(store::Lock& lock,
                                            const std::vector<CatalogEntry>& catalog_entries,
                                            const std::function<bool(double)>& on_progress,
                                            std::vector<RetiredCopy>& expired) {
  constexpr std::size_t kRunLength = 64;
  if (Status acquired = lock.acquire({}); !acquired) return acquired;
  const std::uint64_t now = store::unix_milliseconds();
  const std::vector<const CatalogEntry*> ordered = in_order_of_puts(catalog_entries);
  std::vector<Location> copies;
  copies.reserve(ordered.size());
  std::vector<store::Name> names;
  for (std::size_t done = 0; done < ordered.size(); ++done) {
    if (done % 4096 == 0 && on_progress &&
        !on_progress(static_cast<double>(done) / static_cast<double>(ordered.size()))) {
      return Status(Code::kInterrupted, "reopening was interrupted; the store is as it was");
    }
    if (done % kRunLength == 0) {
      const std::size_t length = std::min(kRunLength, ordered.size() - done);
      hash_and_prefetch(lock.segment, std::span(ordered).subspan(done, length), names);
    }
    const CatalogEntry& catalog_entry = *ordered[done];
    const store::Name& name = names[done % kRunLength];
    if (catalog_entry.expires_at != 0 && catalog_entry.expires_at <= now) {
      expired.push_back({iouring::shard_of(name.hash), catalog_entry.copy});
      continue;
    }
    const Result<store::Id> entered =
        store::import_block(lock, {.block = {name, catalog_entry.group, catalog_entry.level},
                                   .length = catalog_entry.size,
                                   .type = catalog_entry.type,
                                   .copy = catalog_entry.copy,
                                   .times = {catalog_entry.sealed_at, catalog_entry.expires_at}});
    if (!entered) {
      return Status(entered.code(),
                    fmt::format("cannot reopen a store of {} blocks: {}. The store is as it was",
                                catalog_entries.size(), entered.message()));
    }
    copies.push_back(catalog_entry.copy);
  }
  store::enter_totals(lock, 0, 0, 0);
  store::take_changed_shards(lock.segment);
  lock.release();
  if (on_progress) on_progress(1);
  return copies;
}

}  // namespace

Result<std::vector<iouring::Location>> reopen(store::Lock& lock, DataDirectory& data_directory,
                                              const std::function<bool(double)>& on_progress,
                                              Inheritance& inheritance) {
  const segment::Segment& segment = lock.segment;
  const bool adopted = segment.preamble.life == segment::Life::kServing;
  lock.release();
  if (data_directory.read_only()) {
    spdlog::warn("{} cannot be written, so the store is read-only",
                 store::quote_name(data_directory.directories().front()));
    if (adopted) {  // Nothing was saved or moved, so there is nothing to reconcile.
      data_directory.forget_contents();
      return std::vector<Location>();
    }
  }
  const std::vector<CatalogEntry> catalog_entries = data_directory.catalog_entries();
  Result<std::vector<Location>> live =
      adopted ? reconcile_with_catalog(lock, catalog_entries, inheritance)
              : enter_entries(lock, catalog_entries, on_progress, inheritance.retired);
  if (!live) return live;
  for (const RetiredCopy& only_listed : inheritance.retired) live->push_back(only_listed.copy);
  for (const Location& copy : *live)
    inheritance.last_file = std::max(inheritance.last_file, copy.file);

  if (Status taken = data_directory.take_for(segment); !taken) return taken;
  if (const std::string damage = data_directory.damage(); !damage.empty()) {
    spdlog::warn("{}", damage);
    segment::store_text(segment.control.saving.damage, damage);
  }
  data_directory.forget_contents();
  return live;
}

}  // namespace spillway::coordinator
