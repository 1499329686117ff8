#include "shm/segment/window.hpp"

#include <random>

#include "alloc/sizing.hpp"
#include "shm/segment/backing.hpp"

namespace spillway::segment {

Result<Window> Window::open(int fd, std::uint64_t fixed_size, std::uint64_t file_size) {
  constexpr int kTriesPerWidth = 16;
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
    for (int tries = 0; tries < kTriesPerWidth; ++tries) {
      Window window(fd,
                    reinterpret_cast<std::byte*>(alloc::round_down(place(random), kHugePageSize)));
      failure = window.extend(file_size - kMappingStep, kMappingStep);
      if (failure.ok()) failure = window.extend(0, fixed_size);
      if (failure.ok()) return window;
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
