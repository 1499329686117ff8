#include <cstdlib>

#include "shm/coordinator/persist/catalog/sections.hpp"

namespace iouring = spillway::iouring;

// A fuzzer never guesses a checksum, so the input is also taken as a section's payload.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string input(reinterpret_cast<const char*>(data), size);
  // A replay costs a bit for each shard, so it is kept for inputs that may hold something.
  if (input.find("SPWC") != std::string::npos)
    (void)iouring::replay({input, input.substr(size / 2)});
  iouring::Manifest manifest;
  (void)iouring::parse_manifest(input, manifest);

  std::vector<iouring::ShardRecord> records;
  iouring::split_records(input, records);
  if (records.empty()) return 0;
  iouring::SectionWriter sections(1);
  sections.add(records);
  const std::array copies{sections.bytes(), sections.bytes()};
  const auto replayed = iouring::replay(copies);
  if (!replayed || !replayed->flawless()) std::abort();
  for (const iouring::ShardRecord& record : replayed->shards) {
    std::vector<iouring::CatalogEntry> catalog_entries;
    iouring::append_entries(record, catalog_entries);
    if (catalog_entries.size() != record.catalog_entries) std::abort();
  }
  return 0;
}
