#include "shm/segment/memory/growing_mapping.hpp"

#include <unistd.h>

#include <array>
#include <random>

#include "alloc/sizing.hpp"
#include "shm/segment/memory/backing.hpp"
#include "shm/segment/sync/fork_depth.hpp"

namespace spillway::segment {
namespace {

// Where a mapping may lie, and how many places there are worth trying.
struct Zone {
  alloc::Range addresses;
  int tries;
};

constexpr std::uint64_t kWide = std::uint64_t{1} << 47U;
constexpr std::uint64_t kNarrow = std::uint64_t{1} << 39U;  // Of small ARM machines, and of TSan.

// First between the program, at two thirds, and its libraries. Then anywhere, for a process with
// very many stores. A sanitizer may leave only a hundredth of that free.
constexpr std::array kZones{Zone{{kWide / 4 * 3, kWide / 16 * 15}, 32},
                            Zone{{kNarrow / 16, kNarrow / 16 * 15}, 32},
                            Zone{{kWide / 4, kWide / 1024 * 1023}, 4096}};

// Whether the heap or the kernel's mappings could soon grow into it.
bool is_in_use_nearby(alloc::Range span) {
  const auto near = [&](std::uint64_t address) {
    const std::uint64_t reach = address / 1024;
    return span.overlaps({address - reach, address + reach});
  };
  return near(reinterpret_cast<std::uintptr_t>(::sbrk(0))) ||
         near(reinterpret_cast<std::uintptr_t>(&errno));
}

// The kernel knows only what is mapped so far, so this process's mappings keep out of each other's
// gaps themselves. Null if `span` is not free.
std::shared_ptr<const alloc::Range> claim_span(alloc::Range span) {
  if (is_in_use_nearby(span)) return nullptr;
  static auto* claims = new std::vector<std::weak_ptr<const alloc::Range>>();  // Outlives main().
  const auto alone = hold_off_forks();
  std::erase_if(*claims, [](const auto& claim) { return claim.expired(); });
  for (const auto& claim : *claims) {
    if (const auto other = claim.lock(); other && other->overlaps(span)) return nullptr;
  }
  auto claim = std::make_shared<const alloc::Range>(span);
  claims->push_back(claim);
  return claim;
}

}  // namespace

Result<GrowingMapping> GrowingMapping::open(int fd, std::uint64_t fixed_size,
                                            std::uint64_t file_size) {
  std::mt19937_64 random{std::random_device()()};
  // Once addresses run out, sharing gaps is better than failing: nearly all of a gap stays unused.
  for (const bool shares_gaps : {false, true}) {
    for (const auto& [addresses, tries] : kZones) {
      if (file_size >= addresses.size()) continue;
      std::uniform_int_distribution<std::uint64_t> place(addresses.start,
                                                         addresses.end - file_size);
      for (int tried = 0; tried < tries; ++tried) {
        const std::uint64_t base = alloc::round_down(place(random), kHugePageSize);
        GrowingMapping mapping(fd, reinterpret_cast<std::byte*>(base));
        mapping.span_ = claim_span({base, base + file_size});
        if (!mapping.span_ && !shares_gaps) continue;
        if (mapping.extend(file_size - kMappingStep, kMappingStep) && mapping.extend(0, fixed_size))
          return mapping;
      }
    }
  }
  return mapping_failed(ENOMEM, fixed_size);
}

Status GrowingMapping::extend(std::uint64_t offset, std::uint64_t size) {
  return extend(offset, offset, size, Mapping::Access::kReadWrite);
}

Status GrowingMapping::extend_alias(std::uint64_t place, std::uint64_t offset, std::uint64_t size) {
  return extend(place, offset, size, Mapping::Access::kReadOnly);
}

Status GrowingMapping::extend(std::uint64_t place, std::uint64_t offset, std::uint64_t size,
                              Mapping::Access access) {
  std::uint64_t& mapped = mapped_[place];
  if (size <= mapped) return {};
  auto piece = Mapping::map_at(base_ + place + mapped, fd_, offset + mapped, size - mapped, access);
  if (piece.code() == Code::kAlreadyExists) {
    return {Code::kNoMemory, "cannot map more of the store: " + piece.message() +
                                 "; attach again, which chooses another place"};
  }
  if (!piece) return piece.status();
  pieces_.push_back(std::move(*piece));
  mapped = size;
  return {};
}

}  // namespace spillway::segment
