#include "shm/segment/window.hpp"

#include <random>

#include "alloc/sizing.hpp"
#include "shm/segment/backing.hpp"
#include "shm/segment/fork_depth.hpp"

namespace spillway::segment {
namespace {

// The kernel knows only what is mapped so far, so this process's windows keep out of each other's
// gaps themselves. Null if `span` is not free.
std::shared_ptr<const alloc::Range> claim_span(alloc::Range span) {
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

Result<Window> Window::open(int fd, std::uint64_t fixed_size, std::uint64_t file_size) {
  constexpr int kTriesPerWidth = 256;
  std::random_device random;
  Status failure = mapping_failed(ENOMEM, fixed_size);
  // The second is for small ARM machines and for TSan.
  for (const unsigned address_bits : {47U, 39U}) {
    const std::uint64_t space = std::uint64_t{1} << address_bits;
    const std::uint64_t ceiling = space - space / 16;  // Libraries and mappings start above it.
    if (file_size >= ceiling / 8 * 7) continue;
    const std::uint64_t highest = ceiling - file_size;
    // A program and its heap are at two thirds.
    std::uniform_int_distribution<std::uint64_t> place(std::min(space / 4 * 3, highest / 8 * 7),
                                                       highest);
    for (int tries = 0, refusals = 0; tries < kTriesPerWidth; ++tries) {
      const std::uint64_t base = alloc::round_down(place(random), kHugePageSize);
      Window window(fd, reinterpret_cast<std::byte*>(base));
      window.span_ = claim_span({base, base + file_size});
      // Where they crowd, sharing gaps is better than failing: nearly all of a gap stays unused.
      if (!window.span_ && tries < kTriesPerWidth / 2) continue;
      failure = window.extend(file_size - kMappingStep, kMappingStep);
      if (failure.ok()) failure = window.extend(0, fixed_size);
      if (failure.ok()) return window;
      if (++refusals == kTriesPerWidth / 16) break;
    }
  }
  return failure;
}

Status Window::extend(std::uint64_t offset, std::uint64_t size) {
  std::uint64_t& mapped = mapped_[offset];
  if (size <= mapped) return {};
  auto piece = Mapping::map_at(base_ + offset + mapped, fd_, offset + mapped, size - mapped);
  if (piece.code() == Code::kAlreadyExists) {
    return {Code::kNoMemory, "cannot map the store's tables: " + piece.message() +
                                 "; attach again, which chooses another place"};
  }
  if (!piece) return piece.status();
  pieces_.push_back(std::move(*piece));
  mapped = size;
  return {};
}

}  // namespace spillway::segment
