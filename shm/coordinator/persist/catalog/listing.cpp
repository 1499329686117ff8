#include "shm/coordinator/persist/catalog/listing.hpp"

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

Listing read_listing(FieldReader& fields) {
  const Listing listing{
      .name = fields.text(kMaxNameLength),
      .group = fields.text(kMaxNameLength),
      .level = static_cast<Level>(fields.number<std::uint8_t>(detail::kLevels.size() - 1)),
      .type = fields.number(),
      .size = fields.number(Listing::kLargestSize),
      .sealed_at = fields.number<std::uint32_t>(),
      .expires_at = std::min(fields.number(), kLastExpiry),
      .copy = {fields.number<std::uint32_t>(), fields.number(UINT32_MAX),
               fields.number(UINT32_MAX)}};
  fields.require(!listing.name.empty() && traits(listing.level).disk && listing.copy.file != 0);
  return listing;
}

}  // namespace

void append_record(std::uint32_t shard, const std::vector<Listing>& listings, std::string& bytes) {
  put_number(shard, bytes);
  put_number(listings.size(), bytes);
  for (const Listing& listing : listings) {
    put_text(listing.name, bytes);
    put_text(listing.group, bytes);
    for (const std::uint64_t number :
         {static_cast<std::uint64_t>(listing.level), listing.type, listing.size,
          std::uint64_t{listing.sealed_at}, std::min(listing.expires_at, kLastExpiry),
          std::uint64_t{listing.copy.file}, listing.copy.offset, listing.copy.length}) {
      put_number(number, bytes);
    }
  }
}

bool split_records(std::string_view bytes, std::vector<ShardRecord>& records) {
  FieldReader fields(bytes);
  while (!fields.rest().empty()) {
    const std::string_view start = fields.rest();
    const auto shard = fields.number<std::uint32_t>(kShardCount - 1);
    const auto listings = fields.number<std::uint32_t>();
    for (std::uint32_t read = 0; read < listings && fields.sound(); ++read) read_listing(fields);
    if (fields.sound())
      records.push_back({shard, listings, start.substr(0, start.size() - fields.rest().size())});
  }
  return fields.sound();
}

void append_listings(const ShardRecord& record, std::vector<Listing>& listings) {
  FieldReader fields(record.bytes);
  fields.number();
  for (auto left = fields.number(); left > 0; --left) listings.push_back(read_listing(fields));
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
