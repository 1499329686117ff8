#include "shm/coordinator/persist/catalog/sections.hpp"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "iouring/format/page.hpp"
#include "iouring/format/version.hpp"

namespace spillway::iouring {
namespace {

constexpr std::uint32_t kSectionMagic = 0x43575053;  // "SPWC".
constexpr std::uint16_t kShardsSection = 0;
constexpr std::uint16_t kManifestSection = 1;

struct SectionHeader {
  std::uint32_t magic = kSectionMagic;
  std::uint16_t version = kSpillFormatVersion;
  std::uint16_t kind = 0;
  std::uint64_t number = 0;
  std::uint64_t length = 0;
  std::uint64_t checksum = 0;
};
static_assert(sizeof(SectionHeader) == 32 && std::endian::native == std::endian::little);

// Little is lost with one section, and little is padding.
constexpr std::size_t kUsualPayload = 4 * kPage - sizeof(SectionHeader);

struct Section {
  SectionHeader header;
  std::string_view payload;
  std::size_t copy = 0;
  std::uint64_t offset = 0;
};

std::uint64_t section_checksum(SectionHeader header, std::string_view payload) {
  header.checksum = 0;
  return XXH3_64bits_withSeed(&header, sizeof header, XXH3_64bits(payload.data(), payload.size()));
}

std::optional<Section> section_at(std::string_view bytes) {
  Section section;
  if (bytes.size() < sizeof section.header) return std::nullopt;
  std::memcpy(&section.header, bytes.data(), sizeof section.header);
  section.payload = bytes.substr(sizeof section.header, section.header.length);
  const bool sound = section.header.magic == kSectionMagic &&
                     section.payload.size() == section.header.length &&
                     section_checksum(section.header, section.payload) == section.header.checksum;
  return sound ? std::optional(section) : std::nullopt;
}

void find_sections(std::string_view file, std::size_t copy, std::vector<Section>& sections,
                   Replay& result) {
  const std::uint64_t used = file.find_last_not_of('\0') + 1;  // It wraps to 0 if all are zero.
  std::uint64_t& at = result.ends[copy];
  while (at < used) {
    if (const std::optional<Section> section = section_at(file.substr(at))) {
      sections.push_back({section->header, section->payload, copy, at});
      at += round_up(sizeof(SectionHeader) + section->payload.size(), kPage);
    } else {
      ++result.unreadable_pages;
      at += kPage;
    }
  }
}

// A rewrite goes from a manifest at the start of a file to the next manifest. Returns the first
// number of the last one that lacks no section, or 0.
std::uint64_t find_last_whole_rewrite(const std::vector<Section>& sections) {
  std::uint64_t whole = 0;
  std::uint64_t begun = 0;
  std::uint64_t previous = 0;
  for (const Section& section : sections) {
    const std::uint64_t number = section.header.number;
    if (number - std::exchange(previous, number) > 1) begun = 0;
    if (section.header.kind != kManifestSection) continue;
    if (section.offset == 0) {
      begun = number;
    } else if (begun != 0) {
      whole = std::exchange(begun, 0);
    }
  }
  return whole;
}

std::size_t find_weaker_copy(const std::vector<Section>& sections) {
  if (sections.empty()) return 0;
  std::array<std::uint64_t, 2> reach{};
  reach.fill(sections.front().header.number);
  for (const Section& section : sections) {
    if (section.header.number == reach[section.copy]) ++reach[section.copy];
  }
  return reach[1] < reach[0] ? 1 : 0;
}

bool apply_section(const Section& section, Replay& result) {
  if (section.header.kind == kShardsSection) return split_records(section.payload, result.shards);
  Manifest manifest;
  if (section.header.kind != kManifestSection || !parse_manifest(section.payload, manifest))
    return false;
  result.manifest = std::move(manifest);
  return true;
}

void apply_sections(const std::vector<Section>& sections, Replay& result) {
  if (sections.empty()) return;
  const auto note_missing = [&](std::uint64_t first, std::uint64_t count) {
    if (result.sections_in_neither == 0) result.first_missing = first;
    result.sections_in_neither += count;
  };
  // More than the opening manifest has gone before it.
  if (sections.front().offset > kPage) note_missing(1, 1);
  result.next_number = sections.front().header.number;
  for (std::size_t next = 0; next < sections.size();) {
    const Section& section = sections[next++];
    const std::uint64_t number = section.header.number;
    if (next < sections.size() && sections[next].header.number == number) {
      ++next;
    } else {
      ++result.sections_in_one_copy;
    }
    if (number > result.next_number) note_missing(result.next_number, number - result.next_number);
    if (!apply_section(section, result)) note_missing(number, 1);
    result.next_number = number + 1;
  }
  note_missing(result.next_number, 0);
}

}  // namespace

void SectionWriter::add_section(std::uint16_t kind, std::string_view payload) {
  SectionHeader header{.kind = kind, .number = next_number_++, .length = payload.size()};
  header.checksum = section_checksum(header, payload);
  bytes_.append(reinterpret_cast<const char*>(&header), sizeof header).append(payload);
  bytes_.resize(round_up(bytes_.size(), kPage));
}

void SectionWriter::add(const Manifest& manifest) {
  add_section(kManifestSection, manifest_bytes(manifest));
}

void SectionWriter::add(std::span<const ShardRecord> records) {
  std::string payload;
  for (const ShardRecord& record : records) {
    if (!payload.empty() && payload.size() + record.bytes.size() > kUsualPayload) {
      add_section(kShardsSection, payload);
      payload.clear();
    }
    payload += record.bytes;
  }
  if (!payload.empty()) add_section(kShardsSection, payload);
}

void Replay::apply(std::span<const ShardRecord> records) {
  shards.insert(shards.end(), records.begin(), records.end());
  std::vector<bool> seen(kShardCount);
  for (auto record = shards.rbegin(); record != shards.rend(); ++record) {
    if (seen[record->shard]) record->catalog_entries = 0;
    seen[record->shard] = true;
  }
  std::erase_if(shards, [](const ShardRecord& record) { return record.catalog_entries == 0; });
}

Result<Replay> replay(const std::array<std::string, 2>& copies, std::uint64_t last) {
  Replay result;
  std::vector<Section> sections;
  for (std::size_t copy = 0; copy < copies.size(); ++copy)
    find_sections(copies[copy], copy, sections, result);
  for (const Section& section : sections) {
    if (section.header.version <= kSpillFormatVersion) continue;
    return Status(Code::kIncompatible,
                  "it has spill format " + std::to_string(section.header.version) +
                      ", and this program has " + std::to_string(kSpillFormatVersion) +
                      "; use the release that wrote it");
  }
  std::erase_if(sections, [&](const Section& section) { return section.header.number > last; });
  std::ranges::sort(sections, {}, [](const Section& section) { return section.header.number; });
  // What is left of an older log may have a block's record and lack that of its removal.
  const std::uint64_t start = find_last_whole_rewrite(sections);
  result.has_whole_rewrite = start != 0;
  result.sections_in_one_copy = std::erase_if(
      sections, [&](const Section& section) { return section.header.number < start; });
  result.weaker_copy = find_weaker_copy(sections);
  apply_sections(sections, result);
  result.apply({});
  return result;
}

}  // namespace spillway::iouring
