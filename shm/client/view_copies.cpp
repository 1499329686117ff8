#include "shm/client/view_copies.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <limits>
#include <map>
#include <string>

#include "shm/client/copy_on_write.hpp"
#include "shm/segment/backing.hpp"
#include "shm/store/directory.hpp"

namespace spillway::detail {
namespace {

// Lengths by offset in the pools.
std::map<std::uint64_t, std::uint64_t> viewed_extents(const segment::Segment& segment,
                                                      std::span<Session* const> sessions) {
  std::map<std::uint64_t, std::uint64_t> extents;
  for (const Session* session : sessions) {
    if (&session->segment != &segment) continue;
    store::for_each_pin(segment, session->tenure().slot, store::PinKind::kView, [&](Id id) {
      // Another thread's pin may not have become a view yet, nor does it until the fork is over.
      const store::BlockState state = store::state_of(segment, id);
      const std::uint64_t start = segment.keys[id].extent.start - segment.layout.pools.offset;
      const std::uint64_t length = segment.keys[id].extent.length();
      if (state.has(store::BlockState::kResident) && start + length <= segment.layout.pools.size)
        extents[start] = std::max(extents[start], length);
    });
  }
  return extents;
}

std::uint64_t available_memory() {
  std::ifstream figures("/proc/meminfo");
  std::string name;
  for (std::uint64_t kib = 0; figures >> name >> kib;) {
    if (name == "MemAvailable:") return kib * kKiB;
    figures.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return alloc::kMaxSize;
}

// A pool of children would otherwise call the OOM killer on its parent.
Status require_room_for_copies(std::uint64_t size) {
  const std::uint64_t wanted = 3 * size;  // Copy-on-write values take it twice. The rest is margin.
  if (const std::uint64_t available = available_memory(); wanted > available) {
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

  const segment::Region pools = segment.layout.pools;
  void* memory = ::mmap(nullptr, pools.size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return segment::mapping_failed(errno, pools.size);
  ::madvise(memory, pools.size, MADV_NOHUGEPAGE);  // Or each small block would take a huge page.
  ViewCopies copies(static_cast<std::byte*>(memory), pools.size, size);
  for (const auto& [start, length] : extents)
    std::memcpy(copies.pools_.get() + start, segment.read_only(pools.offset + start), length);
  CopyOnWrite::copy_all_pages(segment);
  return copies;
}

}  // namespace spillway::detail
