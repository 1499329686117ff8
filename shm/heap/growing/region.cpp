#include "shm/heap/growing/region.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "shm/heap/mapping.hpp"

namespace spillway::heap {
namespace {

constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which older C libraries lack.

}  // namespace

Result<std::unique_ptr<Region>> Region::map(std::vector<Page> pages, const Shape& shape) {
  std::unique_ptr<Region> region(new Region);
  if (Status mapped = region->extend(pages, shape); !mapped) return mapped;
  populate({region->start(), region->size()});
  return region;
}

Status Region::extend(std::vector<Page>& pages, const Shape& shape) {
  // The kernel uses a huge page only where both mappings agree modulo its size. So a region keeps
  // its offset from one, and each new page is rotated to suit.
  const std::uint64_t alignment =
      std::max(shape.alignment, shape.size >= kHugePage ? kHugePage : system_page());
  const std::uint64_t offset = address_of(start()) % alignment;
  std::vector<std::span<std::byte>> pieces = pieces_;
  std::uint64_t at = size();
  for (const Page& page : pages) {
    std::span<std::byte> shared = whole_system_pages(page.bytes());
    shared = shared.first(std::min(shared.size(), shape.size - at));
    const std::uint64_t turn =
        shared.size() < 2 * kHugePage ? 0 : (offset + at - address_of(shared.data())) % kHugePage;
    pieces.insert(pieces.end(), {shared.subspan(turn), shared.first(turn)});
    at += shared.size();
  }
  if (at != shape.size) return {Code::kInvalidArgument, "its task has ended"};
  pages_.reserve(pages_.size() + pages.size());

  const std::uint64_t metadata = round_up(shape.metadata, system_page());
  std::byte* const mapping = map_private(metadata + shape.size, alignment, offset, metadata);
  if (mapping == nullptr) return cannot_map(shape.size);
  for (std::byte* to = mapping + metadata; const std::span<std::byte> piece : pieces) {
    if (!map_again(piece, std::exchange(to, to + piece.size()))) {
      Status failure = cannot_map(shape.size);
      ::munmap(mapping, metadata + shape.size);
      return failure;
    }
  }
  unmap();
  metadata_ = metadata;
  bytes_ = {mapping + metadata, shape.size};
  pieces_ = std::move(pieces);
  std::ranges::move(pages, std::back_inserter(pages_));
  return {};
}

// Unlike a write, a read maps many pages with each fault, and shared memory comes out writable.
void Region::populate(std::span<std::byte> bytes) {
  ::madvise(bytes.data(), bytes.size(), kPopulateRead);
}

void Region::unmap() {
  if (!bytes_.empty()) ::munmap(start() - metadata_, metadata_ + size());
}

bool Region::suits(const Shape& shape) const {
  return metadata_ == round_up(shape.metadata, system_page()) && size() >= shape.size &&
         size() - shape.size <= shape.size / 8 && address_of(start()) % shape.alignment == 0;
}

void Region::hide() noexcept { make_private(bytes_); }

}  // namespace spillway::heap
