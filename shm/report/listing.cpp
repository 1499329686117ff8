#include "shm/report/listing.hpp"

#include <algorithm>
#include <array>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <span>

#include "shm/store/directory/block_info.hpp"
#include "shm/store/directory/scan.hpp"

namespace spillway::report {
namespace {

constexpr std::size_t kBytesInAKey = 7;
constexpr std::size_t kRecordsAhead = 16;

char* pack_number(char* at, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7U) *at++ = static_cast<char>(number | 0x80U);
  *at++ = static_cast<char>(number);
  return at;
}

std::uint64_t unpack_number(const char*& at) {
  std::uint64_t number = 0;
  for (unsigned shift = 0;; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(*at++);
    number |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
}

std::string_view name_in(const char* record) {
  return {record + 1, static_cast<std::uint8_t>(*record)};
}

// Orders as the text does. Its last byte is the length, or one more if the text goes on.
std::uint64_t sort_key_of(std::string_view text) {
  std::uint64_t key = 0;
  for (std::size_t at = 0; at < kBytesInAKey; ++at)
    key = key << 8U | (at < text.size() ? static_cast<std::uint8_t>(text[at]) : 0U);
  return key << 8U | std::min(text.size(), kBytesInAKey + 1);
}

}  // namespace

Result<Listing> Listing::of(const segment::Segment& segment, const Selection& selection) {
  if (segment.stopped()) return segment::store_stopped(segment.file.name());
  Listing listing;
  if (!selection.group && selection.prefix.empty())
    listing.entries_.reserve(store::count_sealed_blocks(segment) / 16 * 17);
  const bool needs_info = selection.group || !selection.names_only;
  std::string name;
  const auto visit = [&](const store::Found& found) {
    name.clear();
    if (!needs_info || !selection.prefix.empty()) store::append_name(segment, found.id, name);
    if (!store::unchanged(segment, found)) return false;
    if (!name.starts_with(selection.prefix)) return true;
    if (!needs_info) {
      listing.add(name, nullptr);
      return true;
    }
    const std::optional<BlockInfo> info = store::describe(segment, found);
    if (info && (!selection.group || info->group == *selection.group))
      listing.add(info->name, selection.names_only ? nullptr : &*info);
    return info.has_value();
  };
  const store::Pages pages = selection.is_last_use ? store::Pages::kLetGo : store::Pages::kKeep;
  if (Status visited = store::visit_sealed_blocks(segment, pages, visit); !visited) return visited;
  listing.sort();
  return listing;
}

std::size_t Listing::number_of_kind(const BlockInfo& info) {
  const auto kind =
      std::tie(info.group, info.level, info.type, info.in_memory, info.on_disk, info.owned);
  if (const auto known = kind_numbers_.find(kind); known != kind_numbers_.end())
    return known->second;
  kind_numbers_.emplace(kind, kinds_.size());
  kinds_.emplace_back(kind);
  return kinds_.size() - 1;
}

void Listing::add(std::string_view name, const BlockInfo* info) {
  std::array<char, 1 + UINT8_MAX + 4 * 10> packed;
  packed[0] = static_cast<char>(name.size());
  char* end = std::copy_n(name.data(), name.size(), packed.data() + 1);
  if (info != nullptr) {
    end = pack_number(end, number_of_kind(*info));
    end = pack_number(end, info->size);
    end = pack_number(end, static_cast<std::uint64_t>(info->age / std::chrono::seconds(1)));
    end = pack_number(end, info->ttl ? static_cast<std::uint64_t>(info->ttl->count()) + 1 : 0);
  }
  const auto size = static_cast<std::size_t>(end - packed.data());
  auto* record = static_cast<char*>(records_->allocate(size, 1));
  std::copy_n(packed.data(), size, record);
  entries_.push_back({sort_key_of(name), record});
}

// By a few bytes at a time, which lie beside the pointer, so that comparing misses no cache.
void Listing::sort() {
  std::vector<std::pair<std::span<Entry>, std::size_t>> unsorted{{entries_, 0}};
  while (!unsorted.empty()) {
    const auto [entries, depth] = unsorted.back();
    unsorted.pop_back();
    for (std::size_t at = 0; depth != 0 && at < entries.size(); ++at) {
      __builtin_prefetch(entries[std::min(at + kRecordsAhead, entries.size() - 1)].record);
      entries[at].key = sort_key_of(name_in(entries[at].record).substr(depth));
    }
    boost::sort::pdqsort_branchless(entries.begin(), entries.end(),
                                    [](const Entry& a, const Entry& b) { return a.key < b.key; });
    for (std::size_t first = 0, end = 1; first < entries.size(); first = end++) {
      const std::uint64_t key = entries[first].key;
      const bool goes_on = (key & 0xffU) > kBytesInAKey;
      for (; end < entries.size() && entries[end].key == key; ++end) {
        if (!goes_on) entries[end].record = nullptr;  // The same name again.
      }
      if (goes_on && end - first > 1)
        unsorted.emplace_back(entries.subspan(first, end - first), depth + kBytesInAKey);
    }
  }
  std::erase_if(entries_, [](const Entry& entry) { return entry.record == nullptr; });
}

std::string_view Listing::name(std::size_t index) const {
  __builtin_prefetch(entries_[std::min(index + kRecordsAhead, size() - 1)].record);
  return name_in(entries_[index].record);
}

void Listing::describe(std::size_t index, BlockInfo& info) const {
  const std::string_view text = name(index);
  const char* at = text.data() + text.size();
  info.name = text;
  std::tie(info.group, info.level, info.type, info.in_memory, info.on_disk, info.owned) =
      kinds_[unpack_number(at)];
  info.size = unpack_number(at);
  info.age = std::chrono::seconds(unpack_number(at));
  const std::uint64_t ttl = unpack_number(at);
  info.ttl = ttl == 0 ? std::nullopt : std::optional(Timeout(ttl - 1));
}

}  // namespace spillway::report
