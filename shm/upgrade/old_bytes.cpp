#include "shm/upgrade/old_bytes.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <numeric>

namespace spillway::upgrade {
namespace {

constexpr std::uint64_t kCachedPageSize = 8192;

// Where the low `width` bytes of a number are.
std::span<std::byte> low_bytes(std::uint64_t& value, std::size_t width) {
  const std::span bytes = std::as_writable_bytes(std::span(&value, 1));
  return std::endian::native == std::endian::little ? bytes.first(width) : bytes.last(width);
}

}  // namespace

bool OldBytes::require(bool holds, const char* otherwise) {
  if (!holds && damage_.empty()) damage_ = otherwise;
  return holds;
}

bool OldBytes::holds(std::uint64_t offset, std::uint64_t size) {
  return require(offset <= size_ && size <= size_ - offset, "it refers to bytes past its end");
}

void OldBytes::copy(std::uint64_t offset, std::span<std::byte> to) {
  if (!holds(offset, to.size())) return;
  while (!to.empty()) {
    const ssize_t count = ::pread(fd_, to.data(), to.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (!require(count > 0, "part of it cannot be read")) return;
    offset += static_cast<std::uint64_t>(count);
    to = to.subspan(static_cast<std::size_t>(count));
  }
}

const OldBytes::Page& OldBytes::page_at(std::uint64_t offset) {
  Page& page = pages_[offset / kCachedPageSize % pages_.size()];
  const std::uint64_t start = offset - offset % kCachedPageSize;
  if (page.start == start) return page;
  page.start = start;
  page.bytes.resize(std::min(kCachedPageSize, size_ - start));
  copy(start, page.bytes);
  for (auto change = recovered_.lower_bound(start);
       change != recovered_.end() && change->first < start + page.bytes.size(); ++change) {
    page.bytes[change->first - start] = change->second;
  }
  return page;
}

void OldBytes::read(std::uint64_t offset, std::span<std::byte> to) {
  if (!holds(offset, to.size())) return;
  while (!to.empty()) {
    const Page& page = page_at(offset);
    const std::size_t count = std::min(to.size(), page.start + page.bytes.size() - offset);
    std::copy_n(&page.bytes[offset - page.start], count, to.data());
    offset += count;
    to = to.subspan(count);
  }
}

std::uint64_t OldBytes::number(const segment::Field& field, std::uint64_t row) {
  if (!require(field.bytes <= 8 && field.shift < 64 && field.bits < 64, "its description is wrong"))
    return 0;
  std::uint64_t value = 0;
  read(field.offset + row * field.stride, low_bytes(value, field.bytes));
  value >>= field.shift;
  return field.bits == 0 ? value : value % (std::uint64_t{1} << field.bits);
}

std::string OldBytes::text(const segment::Field& field, std::uint64_t row, std::size_t length) {
  std::string found(length, '\0');
  read(field.offset + row * field.stride, std::as_writable_bytes(std::span(found)));
  return found;
}

std::vector<std::uint64_t> OldBytes::in_stashes(const segment::Description::Stashes& stashes,
                                                segment::Field field) {
  std::vector<std::uint64_t> numbers;
  for (std::uint64_t stash = 0; stash < stashes.rows; ++stash, field.offset += stashes.stride) {
    for (std::uint64_t row = 0; row < stashes.tally_rows; ++row)
      numbers.push_back(number(field, row));
  }
  return numbers;
}

std::uint64_t OldBytes::sum(const segment::Description::Stashes& stashes,
                            const segment::Field& field) {
  const std::vector<std::uint64_t> numbers = in_stashes(stashes, field);
  return std::reduce(numbers.begin(), numbers.end());
}

void OldBytes::recover(const segment::Description& description) {
  const segment::Description::Journal& first = description.journal;
  const segment::Description::Stashes& stashes = description.stashes;
  recovered_.clear();
  for (Page& page : pages_) page.start = UINT64_MAX;
  recover_one(first, stashes.rows != 0);
  for (std::uint64_t row = 0; row < stashes.rows; ++row) {
    const std::uint64_t further = stashes.first_journal + row * stashes.stride - first.origin;
    recover_one({first.origin + further, first.progress + further, first.redo + further,
                 first.most_redo, first.undo + further, first.most_undo},
                true);
  }
}

// These constants belong to the description, and so stay when alloc::Journal changes.
void OldBytes::recover_one(const segment::Description::Journal& journal, bool has_rising_records) {
  constexpr std::uint64_t kRecordSize = 16;
  constexpr std::uint64_t kMostRecords = 65536;
  std::map<std::uint64_t, std::byte> changes;
  const auto apply = [&](std::uint64_t record) {
    const auto target = static_cast<std::int64_t>(word(record));
    std::uint64_t value = word(record + 8);
    std::uint64_t at = journal.origin + static_cast<std::uint64_t>(target >> 2);
    const bool rises = has_rising_records && (target & 3) == 1;
    const std::span bytes = low_bytes(value, rises ? 8 : std::size_t{1} << (target & 3));
    if (!holds(at, bytes.size()) || (rises && word(at) >= value)) return;
    for (const std::byte byte : bytes) changes[at++] = byte;
  };

  const std::uint64_t progress = word(journal.progress);
  const bool committed = progress >> 63U != 0;
  const std::uint64_t count = committed ? progress >> 32U & 0xffffU : progress;
  if (!require(count <= std::min(committed ? journal.most_redo : journal.most_undo, kMostRecords),
               "its journal is too long")) {
    return;
  }
  if (committed) {
    for (std::uint64_t i = progress & 0xffffU; i < count; ++i)
      apply(journal.redo + i * kRecordSize);
  } else {
    for (std::uint64_t i = count; i-- > 0;) apply(journal.undo + i * kRecordSize);
  }
  if (changes.empty()) return;
  for (const auto& [at, byte] : changes) recovered_[at] = byte;
  for (Page& page : pages_) page.start = UINT64_MAX;
}

}  // namespace spillway::upgrade
