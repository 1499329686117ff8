#include "shm/coordinator/persist/catalog/contents.hpp"

#include <algorithm>
#include <limits>

namespace spillway::iouring {
namespace {

void put_number(std::uint64_t number, std::string& bytes) {
  for (; number >= 0x80; number >>= 7U) bytes += static_cast<char>(number | 0x80U);
  bytes += static_cast<char>(number);
}

void put_text(std::string_view text, std::string& bytes) {
  put_number(text.size(), bytes);
  bytes += text;
}

// After a failure it gives zeros.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  template <typename T = std::uint64_t>
  T number(std::uint64_t most = std::numeric_limits<T>::max()) {
    std::uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<std::uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      number |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return require(number <= most) ? static_cast<T>(number) : 0;
    }
    require(false);
    return 0;
  }

  std::string_view text(std::uint64_t longest = UINT16_MAX) {
    const std::uint64_t length = number(longest);
    if (!require(length <= rest_.size())) return {};
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return text;
  }

  bool require(bool condition) {
    if (!condition) rest_ = {};
    sound_ = sound_ && condition;
    return condition;
  }
  bool sound() const { return sound_; }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
  bool sound_ = true;
};

CatalogEntry read_entry(FieldReader& fields) {
  const CatalogEntry catalog_entry{
      .name = fields.text(kMaxNameLength),
      .group = fields.text(kMaxNameLength),
      .level = static_cast<Level>(fields.number<std::uint8_t>(detail::kLevels.size() - 1)),
      .type = fields.number(),
      .size = fields.number(CatalogEntry::kLargestSize),
      .sealed_at = fields.number<std::uint32_t>(),
      .expires_at = std::min(fields.number(), kLastExpiry),
      .copy = {fields.number<std::uint32_t>(), fields.number(UINT32_MAX),
               fields.number(UINT32_MAX)}};
  fields.require(!catalog_entry.name.empty() && traits(catalog_entry.level).disk &&
                 catalog_entry.copy.file != 0);
  return catalog_entry;
}

}  // namespace

void append_record(std::uint32_t shard, const std::vector<CatalogEntry>& catalog_entries,
                   std::string& bytes) {
  put_number(shard, bytes);
  put_number(catalog_entries.size(), bytes);
  for (const CatalogEntry& catalog_entry : catalog_entries) {
    put_text(catalog_entry.name, bytes);
    put_text(catalog_entry.group, bytes);
    for (const std::uint64_t number :
         {static_cast<std::uint64_t>(catalog_entry.level), catalog_entry.type, catalog_entry.size,
          std::uint64_t{catalog_entry.sealed_at}, std::min(catalog_entry.expires_at, kLastExpiry),
          std::uint64_t{catalog_entry.copy.file}, catalog_entry.copy.offset,
          catalog_entry.copy.length}) {
      put_number(number, bytes);
    }
  }
}

bool split_records(std::string_view bytes, std::vector<ShardRecord>& records) {
  FieldReader fields(bytes);
  while (!fields.rest().empty()) {
    const std::string_view start = fields.rest();
    const auto shard = fields.number<std::uint32_t>(kShardCount - 1);
    const auto catalog_entries = fields.number<std::uint32_t>();
    for (std::uint32_t read = 0; read < catalog_entries && fields.sound(); ++read)
      read_entry(fields);
    if (fields.sound())
      records.push_back(
          {shard, catalog_entries, start.substr(0, start.size() - fields.rest().size())});
  }
  return fields.sound();
}

void append_entries(const ShardRecord& record, std::vector<CatalogEntry>& catalog_entries) {
  FieldReader fields(record.bytes);
  fields.number();
  for (auto left = fields.number(); left > 0; --left) catalog_entries.push_back(read_entry(fields));
}

std::string manifest_bytes(const Manifest& manifest) {
  std::string bytes;
  put_text(manifest.store, bytes);
  put_text(manifest.store_id, bytes);
  put_number(manifest.sub_directories, bytes);
  for (const std::string& directory : manifest.other_directories) put_text(directory, bytes);
  return bytes;
}

bool parse_manifest(std::string_view bytes, Manifest& manifest) {
  FieldReader fields(bytes);
  Manifest parsed{.store = std::string(fields.text()),
                  .store_id = std::string(fields.text()),
                  .sub_directories = fields.number<std::uint32_t>(),
                  .other_directories = {}};
  while (!fields.rest().empty()) parsed.other_directories.emplace_back(fields.text());
  if (!fields.require(parsed.sub_directories != 0) || !fields.sound()) return false;
  manifest = std::move(parsed);
  return true;
}

}  // namespace spillway::iouring
