#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "iouring/format/location.hpp"
#include "spillway/options.hpp"

// What a persistent store's catalog says, and its bytes. docs/internals/formats.md describes them.
namespace spillway::iouring {

struct CatalogEntry {
  static constexpr std::uint64_t kLargestSize = std::uint64_t{1} << 50U;

  std::string_view name;
  std::string_view group;
  Level level = Level::kNone;
  TypeTag type = kRawBytes;
  std::uint64_t size = 0;
  std::uint32_t sealed_at = 0;   // Unix seconds.
  std::uint64_t expires_at = 0;  // Unix milliseconds, or 0 for never.
  Location copy;

  bool operator==(const CatalogEntry&) const = default;
};

// A record says all that one shard holds, and outdates that shard's earlier records. So there is no
// record of a removal, and each stands alone.
struct ShardRecord {
  std::uint32_t shard = 0;
  std::uint32_t catalog_entries = 0;
  std::string_view bytes;
};

// Where a store's files are, and which segment last had them.
struct Manifest {
  std::string store;
  std::string store_id;
  std::uint32_t sub_directories = 0;
  std::vector<std::string> other_directories;

  bool operator==(const Manifest&) const = default;
};

void append_record(std::uint32_t shard, const std::vector<CatalogEntry>& catalog_entries,
                   std::string& bytes);
std::string manifest_bytes(const Manifest& manifest);

// These take any bytes, and return false for those that no writer makes. Results point into them.
bool split_records(std::string_view bytes, std::vector<ShardRecord>& records);
bool parse_manifest(std::string_view bytes, Manifest& manifest);
void append_entries(const ShardRecord& record, std::vector<CatalogEntry>& catalog_entries);

}  // namespace spillway::iouring
