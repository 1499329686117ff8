#include "shm/client/fork/view_copies.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <string>

#include "shm/client/read/copy_on_write.hpp"
#include "shm/os/memory_limit.hpp"
#include "shm/segment/memory/backing.hpp"
#include "shm/store/directory/directory.hpp"

namespace spillway::detail {
namespace {

// Lengths by offset in the segment.
std::map<std::uint64_t, std::uint64_t> viewed_extents(const segment::Segment& segment,
                                                      std::span<Session* const> sessions) {
  std::map<std::uint64_t, std::uint64_t> extents;
  for (const Session* session : sessions) {
    if (&session->segment != &segment) continue;
    store::for_each_pin(segment, session->tenure().slot, store::PinKind::kView, [&](Id id) {
      // Another thread's pin may not have become a view yet, nor does it until the fork is over.
      const store::BlockState state = store::state_of(segment, id);
      const std::uint64_t start = segment.keys[id].extent.start;
      const std::uint64_t length = segment.keys[id].extent.length();
      if (state.has(store::BlockState::kResident))
        extents[start] = std::max(extents[start], length);
    });
  }
  return extents;
}

// A pool of children would otherwise call the OOM killer on its parent.
Status require_room_for_copies(std::uint64_t size) {
  const std::uint64_t wanted = 3 * size;  // Copy-on-write values take it twice. The rest is margin.
  if (const std::uint64_t available = os::machine_memory().spare; wanted > available) {
    return {Code::kNoSpace, fmt::format("they come to {}, and this machine has only {} available",
                                        format_size(size), format_size(available))};
  }
  return segment::require_memory_for("copying them", wanted);
}

}  // namespace

void ViewCopies::Unmap::operator()(std::byte* memory) const { ::munmap(memory, size); }

Result<ViewCopies> ViewCopies::make(const segment::Segment& segment,
                                    std::span<Session* const> sessions) {
  const auto extents = viewed_extents(segment, sessions);
  std::uint64_t size = 0;
  for (const auto& [start, length] : extents) size += length;
  if (Status room = require_room_for_copies(size); !room) return room;

  const std::array arenas{segment.mapped_arena(Pool::kOnHeap),
                          segment.mapped_arena(Pool::kOffHeap)};
  const std::uint64_t mapped = arenas[0].size + arenas[1].size;
  void* memory = ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return segment::mapping_failed(errno, mapped);
  ::madvise(memory, mapped, MADV_NOHUGEPAGE);  // Or each small block would take a huge page.
  ViewCopies copies(static_cast<std::byte*>(memory), mapped, size);
  std::byte* copy = copies.pools_.get();
  for (const segment::Region& arena : arenas) {
    for (const auto& [start, length] : extents) {
      if (start >= arena.offset && start + length <= arena.end())
        std::memcpy(copy + (start - arena.offset), segment.read_only(start), length);
    }
    copy += arena.size;
  }
  CopyOnWrite::copy_all_pages(segment);
  return copies;
}

}  // namespace spillway::detail
