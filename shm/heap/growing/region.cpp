#include "shm/heap/growing/region.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "shm/heap/mapping.hpp"

namespace spillway::heap {
namespace {

constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which older C libraries lack.

}  // namespace

Result<std::unique_ptr<Region>> Region::map(std::vector<Page> pages, const Shape& shape) {
  std::uint64_t alignment = std::max(shape.alignment, system_page());
  std::uint64_t offset = 0;
  if (alignment == system_page() && shape.size >= kHugePage) {
    // The kernel uses a huge page only where both mappings agree modulo its size.
    alignment = kHugePage;
    offset = address_of(whole_system_pages(pages.front().bytes()).data()) % kHugePage;
  }
  std::unique_ptr<Region> region(new Region(std::move(pages)));
  const std::uint64_t books = round_up(shape.books, system_page());
  std::byte* mapping = map_private(books + shape.size, alignment, offset, books);
  if (mapping == nullptr) return cannot_map(shape.size);
  region->books_ = books;
  region->bytes_ = {mapping + books, shape.size};

  std::span<std::byte> rest = region->bytes_;
  for (const Page& page : region->pages_) {
    const std::span<std::byte> shared = whole_system_pages(page.bytes());
    const std::size_t size = std::min(shared.size(), rest.size());
    if (!map_again(shared.first(size), rest.data())) return cannot_map(shape.size);
    rest = rest.subspan(size);
  }
  if (!rest.empty()) return Status(Code::kInvalidArgument, "its task has ended");
  // Unlike a write, a read maps many pages with each fault, and shared memory comes out writable.
  ::madvise(region->start(), shape.size, kPopulateRead);
  return region;
}

Region::~Region() {
  if (!bytes_.empty()) ::munmap(start() - books_, books_ + size());
}

bool Region::suits(const Shape& shape) const {
  return (books_ != 0) == (shape.books != 0) && size() >= shape.size &&
         size() - shape.size <= shape.size / 8 && address_of(start()) % shape.alignment == 0;
}

void Region::hide() noexcept { make_private(bytes_); }

}  // namespace spillway::heap
