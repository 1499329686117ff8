#include "shm/heap/fixed/arena.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <string>
#include <thread>

#include "shm/heap/mapping.hpp"
#include "spillway/heap.hpp"

namespace spillway::heap {
namespace {

constexpr std::uint64_t kUnit = TaskHeap::kUnit;  // A segment of version 2.
constexpr std::uint64_t kSlice = 64 * kKiB;       // Its metadata, and the largest system page.
// Version 3 may keep up to a MiB at each of the first, and starts a new arena at the second.
constexpr std::uint64_t kMetadataStep = 256 * kMiB;
constexpr std::uint64_t kLargestArena = 16 * kGiB;

const Mimalloc& mimalloc() { return *Mimalloc::get(); }
std::uint64_t step_of_metadata() { return mimalloc().has_segments ? kUnit : kMetadataStep; }

}  // namespace

Result<Arena> Arena::create(std::uint64_t size) {
  const std::uint64_t capacity = mimalloc().has_segments ? std::bit_ceil(size) : size;
  std::byte* start = map_private(capacity, step_of_metadata());
  if (start == nullptr) return cannot_map(capacity);
  // Or else a touch of the metadata could cost 2 MiB of private memory.
  ::madvise(start, capacity, MADV_NOHUGEPAGE);

  Mimalloc::ArenaId id = 0;
  if (!mimalloc().add_arena({start, capacity}, id)) {
    ::munmap(start, capacity);
    return Status(Code::kNoSpace,
                  "cannot create another task heap: each of mimalloc's arenas is in use or does "
                  "not suit " +
                      format_size(size) + "; use fewer heaps and sizes, or heaps that grow");
  }
  Arena arena(start, capacity, id);
  if (arena.measure_metadata()) return arena;
  return Status(Code::kIo, "this mimalloc does not allocate from the memory that it is given");
}

// They end where a new arena's first block lies.
bool Arena::measure_metadata() {
  metadata_ = kSlice;
  if (mimalloc().has_segments) return true;
  MimallocHeap* heap = mimalloc().new_heap(id_);
  if (heap == nullptr) return false;
  const void* first = mimalloc().heap_malloc(heap, 1);
  mimalloc().heap_destroy(heap);
  metadata_ = (address_of(first) - address_of(start_)) & -kSlice;
  return metadata_ >= kSlice && metadata_ <= capacity_ / 8;
}

// Only version 2 places blocks predictably enough for plug_front().
bool Arena::can_show(std::uint64_t size) const {
  return mimalloc().has_segments ? size <= capacity_ : size == capacity_;
}

template <typename Visit>
void Arena::for_each_shared_range(Visit visit) const {
  for (std::uint64_t at = 0; at < shown_; at += step_of_metadata()) {
    const std::uint64_t metadata = at % kLargestArena == 0 ? metadata_ : std::min(metadata_, kMiB);
    const std::uint64_t length = std::min(step_of_metadata(), shown_ - at);
    if (metadata < length) visit(std::span(first_shown() + at + metadata, length - metadata));
  }
}

// The first slice is never shown, which makes up for what the page loses to alignment. The kernel
// uses a huge page only where both mappings agree modulo its size. So the page is rotated by its
// misalignment, and its last bytes fill the gap at the front.
bool Arena::map_page(std::span<std::byte> in_arena, std::byte* to) const {
  const std::uint64_t shift = (address_of(page_) - kSlice) % kHugePage;
  const std::uint64_t at = address_of(in_arena.data()) - address_of(first_shown()) - kSlice;
  const std::uint64_t wrapped = std::min(in_arena.size(), shift - std::min(shift, at));
  const std::uint64_t rest = in_arena.size() - wrapped;
  return (wrapped == 0 || map_again({page_ + (shown_ - kSlice - shift + at), wrapped}, to)) &&
         (rest == 0 || map_again({page_ + (at + wrapped - shift), rest}, to + wrapped));
}

Status Arena::show(std::span<std::byte> page) {
  shown_ = page.size();
  page_ = whole_system_pages(page).data();
  Status status;
  for_each_shared_range([&](std::span<std::byte> range) {
    if (status && !map_page(range, range.data())) status = cannot_map(shown_);
  });
  if (!status) hide();
  return status;
}

void Arena::save_headers() {
  if (mimalloc().has_segments) return;
  headers_.clear();
  for_each_shared_range([&](std::span<std::byte> range) {
    for (std::uint64_t at = 0; at < range.size(); at += kSlice) {
      auto& header = headers_.emplace_back();
      std::memcpy(header.data(), &range[at], header.size());
    }
  });
}

void Arena::hide() noexcept {
  if (!showing()) return;
  auto header = headers_.begin();
  for_each_shared_range([&](std::span<std::byte> range) {
    make_private(range);
    if (header == headers_.end()) return;
    ::madvise(range.data(), range.size(), MADV_NOHUGEPAGE);
    for (std::uint64_t at = 0; at < range.size(); at += kSlice, ++header)
      std::memcpy(&range[at], header->data(), header->size());
  });
  drop_headers();
  for (const Joined& joined : joined_) make_private(joined.bytes);
  shown_ = 0;
}

MimallocHeap* Arena::new_heap(std::uint64_t size) const {
  MimallocHeap* heap = mimalloc().new_heap(id_);
  if (heap == nullptr || !mimalloc().has_segments || plug_front(heap, capacity_ - size))
    return heap;
  mimalloc().heap_destroy(heap);
  return nullptr;
}

// Takes the first `size` bytes out of use, with an allocation for each unit.
bool Arena::plug_front(MimallocHeap* heap, std::uint64_t size) const {
  std::uint64_t plugged = 0;
  for (int attempt = 0; attempt < 1000; ++attempt) {
    // Returns the units of the arena's last heap from mimalloc's cache to the arena.
    mimalloc().heap_collect(heap, /*force=*/true);
    if (plugged == size) return true;
    std::vector<void*> misplaced;
    while (plugged != size) {
      // Somewhat less, to leave room for mimalloc's metadata and rounding.
      void* plug = mimalloc().heap_malloc(heap, kUnit - kUnit / 4);
      if (plug == nullptr) break;
      if (static_cast<std::byte*>(plug) < start_ + size) {
        plugged += kUnit;
      } else {
        misplaced.push_back(plug);
      }
    }
    for (void* plug : misplaced) mimalloc().free(plug);
    // Another thread was emptying that cache too, and had one of our units in its hands.
    if (plugged != size) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

void* Arena::allocate_joined(MimallocHeap* heap, std::uint64_t size, std::uint64_t alignment) {
  if (size > shown_ || alignment > shown_) return nullptr;
  size = round_up(std::max<std::uint64_t>(size, 1), system_page());
  joined_.reserve(joined_.size() + 1);
  std::byte* start = map_private(size, std::max(alignment, system_page()));
  if (start == nullptr) return nullptr;
  Joined& joined = joined_.emplace_back(Joined{{start, size}, {}});

  std::uint64_t mapped = 0;
  constexpr std::uint64_t kSmallestPiece = 4 * kSlice;
  std::uint64_t piece_size = std::clamp(std::bit_ceil(size), kSmallestPiece, kUnit / 4);
  while (mapped < size && piece_size >= kSmallestPiece) {
    auto* piece = static_cast<std::byte*>(mimalloc().heap_malloc(heap, piece_size));
    if (piece == nullptr) {
      piece_size /= 2;
      continue;
    }
    joined.pieces.push_back(piece);
    std::span<std::byte> usable = whole_system_pages({piece, piece_size});
    usable = usable.first(std::min(usable.size(), size - mapped));
    if (!map_page(usable, start + mapped)) break;
    mapped += usable.size();
  }
  if (mapped == size) return start;
  free_joined(start, /*heap_lives=*/true);
  return nullptr;
}

void Arena::free_joined(void* block, bool heap_lives) {
  const auto joined =
      std::ranges::find_if(joined_, [&](const Joined& each) { return each.bytes.data() == block; });
  ::munmap(block, joined->bytes.size());
  if (heap_lives) std::ranges::for_each(joined->pieces, mimalloc().free);
  joined_.erase(joined);
}

void Arena::unmap_joined() {
  while (!joined_.empty()) free_joined(joined_.back().bytes.data(), /*heap_lives=*/false);
}

}  // namespace spillway::heap
