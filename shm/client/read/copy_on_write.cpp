#include "shm/client/read/copy_on_write.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <fstream>

#include "shm/client/session/access.hpp"
#include "shm/client/session/session.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/segment/memory/backing.hpp"

namespace spillway::detail {
namespace {

using segment::kHugePageSize;

std::size_t kernel_limit_on_mappings() {
  std::size_t limit = 0;
  std::ifstream("/proc/sys/vm/max_map_count") >> limit;
  return limit != 0 ? limit : 65530;
}

// At the kernel's limit even malloc fails, so most of it is left to the program. The last of our
// share is for large blocks, which would cost most to copy, and count up to three times each.
std::size_t most_regions(bool large) {
  static const std::size_t limit = kernel_limit_on_mappings();
  return limit / 4 + (large ? limit / 16 : 0);
}

std::byte* map_privately(void* place, std::size_t size, int fd, std::uint64_t offset) {
  void* mapped = ::mmap(place, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_NORESERVE | (place != nullptr ? MAP_FIXED : 0), fd,
                        static_cast<off_t>(offset));
  return mapped == MAP_FAILED ? nullptr : static_cast<std::byte*>(mapped);
}

struct PrivatePages {
  std::span<std::byte> reserved;
  std::byte* first = nullptr;  // Null if they could not be mapped.
};

PrivatePages map_anywhere(int fd, std::uint64_t offset, std::size_t size) {
  std::byte* first = map_privately(nullptr, size, fd, offset);
  return first != nullptr ? PrivatePages{{first, size}, first} : PrivatePages{};
}

// One fault maps a whole huge page, if address and offset agree within it.
PrivatePages map_for_huge_pages(int fd, std::uint64_t offset, std::size_t size) {
  void* reserved = ::mmap(nullptr, size + kHugePageSize, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) return {};
  const std::span addresses(static_cast<std::byte*>(reserved), size + kHugePageSize);
  const std::size_t lead = (offset - reinterpret_cast<std::uintptr_t>(reserved)) % kHugePageSize;
  std::byte* first = map_privately(&addresses[lead], size, fd, offset);
  if (first == nullptr) ::munmap(addresses.data(), addresses.size());
  return {addresses, first};
}

// A page that was written is no longer the file's. One that is swapped out may have been.
bool may_be_written(std::span<const std::byte> bytes) {
  constexpr std::uint64_t kPresentOrSwapped = std::uint64_t{3} << 62U;
  constexpr std::uint64_t kOfFile = std::uint64_t{1} << 61U;
  const auto is_private = [](std::uint64_t entry) {
    return (entry & kPresentOrSwapped) != 0 && (entry & kOfFile) == 0;
  };
  const os::Descriptor pagemap(::open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  const auto page = static_cast<std::size_t>(::getpagesize());
  const auto address = reinterpret_cast<std::uintptr_t>(bytes.data());
  const std::size_t end = (address + bytes.size() + page - 1) / page;
  std::array<std::uint64_t, 1024> buffer{};
  for (std::size_t at = address / page; at < end; at += buffer.size()) {
    const auto entries = std::span(buffer).first(std::min(buffer.size(), end - at));
    const ssize_t read = ::pread(pagemap.get(), entries.data(), entries.size_bytes(),
                                 static_cast<off_t>(at * sizeof(std::uint64_t)));
    if (read != static_cast<ssize_t>(entries.size_bytes())) return true;
    if (std::ranges::any_of(entries, is_private)) return true;
  }
  return false;
}

}  // namespace

std::list<CopyOnWrite::Region>& CopyOnWrite::regions() {
  static auto* all = new std::list<Region>();  // Mappings may outlive main().
  return *all;
}

std::unique_ptr<CopyOnWrite> CopyOnWrite::map(const View& view) {
  const std::size_t size = view.size();
  if (size == 0) return nullptr;
  if (!view.in_shared_memory()) {
    const std::span own(const_cast<std::byte*>(view.bytes().data()), size);
    if (::mprotect(own.data(), size, PROT_READ | PROT_WRITE) != 0) return nullptr;
    return std::unique_ptr<CopyOnWrite>(new CopyOnWrite(own));
  }
  const segment::Segment& segment = static_cast<Session*>(Access::owner_of_pin(view))->segment;
  const std::uint64_t pools = segment.layout.pools.offset;
  const std::uint64_t offset =
      pools + static_cast<std::uint64_t>(view.bytes().data() - segment.read_only(pools));
  const std::size_t lead = offset % static_cast<std::size_t>(::getpagesize());
  const bool large = size >= kHugePageSize;

  const auto alone = segment::hold_off_forks();
  if (segment.views_revoked() || regions().size() >= most_regions(large)) return nullptr;
  const PrivatePages pages =
      (large ? map_for_huge_pages : map_anywhere)(segment.file.fd(), offset - lead, lead + size);
  if (pages.first == nullptr) return nullptr;
  std::unique_ptr<CopyOnWrite> mapping(new CopyOnWrite({pages.first + lead, size}));
  mapping->region_ = regions().insert(
      regions().end(), {&segment, pages.reserved, {pages.first, lead + size}, offset - lead});
  return mapping;
}

void CopyOnWrite::copy_all_pages(const segment::Segment& segment) {
  const auto page = static_cast<std::size_t>(::getpagesize());
  for (const auto& [its_segment, addresses, pages, offset] : regions()) {
    for (std::size_t at = 0; its_segment == &segment && at < pages.size(); at += page) {
      // A write that changes nothing, and loses none of another thread's.
      auto* byte = reinterpret_cast<volatile std::atomic<std::byte>*>(&pages[at]);
      for (std::byte seen = *byte; !byte->compare_exchange_weak(seen, seen);) {
      }
    }
  }
}

void CopyOnWrite::revoke(const segment::Segment& segment) {
  for (const auto& [its_segment, addresses, pages, offset] : regions()) {
    if (its_segment == &segment) ::mprotect(addresses.data(), addresses.size(), PROT_NONE);
  }
}

std::optional<std::uint64_t> CopyOnWrite::offset_if_unwritten(const segment::Segment& segment,
                                                              std::span<const std::byte> bytes) {
  std::optional<std::uint64_t> source;
  {
    const auto alone = segment::hold_off_forks();
    for (const auto& [its_segment, addresses, pages, offset] : regions()) {
      const std::uint64_t start = reinterpret_cast<std::uintptr_t>(bytes.data()) -
                                  reinterpret_cast<std::uintptr_t>(pages.data());
      if (its_segment == &segment && start < pages.size() && bytes.size() <= pages.size() - start)
        source = offset + start;
    }
  }
  if (!source) return {};
  // A write to a neighbour also makes the pages at the ends private, so those are compared.
  const auto page = static_cast<std::size_t>(::getpagesize());
  const std::size_t head = std::min(bytes.size(), -*source % page);
  const std::size_t tail = (bytes.size() - head) % page;
  const auto is_as_stored = [&](std::size_t at, std::size_t size) {
    return std::memcmp(bytes.data() + at, segment.read_only(*source + at), size) == 0;
  };
  const bool unwritten = is_as_stored(0, head) && is_as_stored(bytes.size() - tail, tail) &&
                         !may_be_written(bytes.subspan(head, bytes.size() - head - tail));
  return unwritten ? source : std::nullopt;
}

CopyOnWrite::~CopyOnWrite() {
  if (!region_) return;
  const std::span<std::byte> addresses = (*region_)->addresses;
  {
    // First, or a forked child could revoke whatever is mapped there next.
    const auto alone = segment::hold_off_forks();
    regions().erase(*region_);
  }
  ::munmap(addresses.data(), addresses.size());
}

}  // namespace spillway::detail
