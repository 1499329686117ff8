#include "shm/segment/memory/backing.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "alloc/sizing.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/os/file_size_limit.hpp"
#include "shm/os/memory_limit.hpp"
#include "shm/os/system_error.hpp"
#include "shm/segment/memory/mapping.hpp"
#include "shm/segment/memory/store_name.hpp"

namespace spillway::segment {
namespace {

constexpr int kMadviseCollapse = 25;  // Linux 6.1; newer than Debian 12's headers.

int allocate(int fd, std::uint64_t offset, std::uint64_t size) {
  constexpr std::uint64_t kStep = 16 * kMiB;  // A signal undoes the call that it interrupts.
  for (const std::uint64_t end = offset + size; offset < end;) {
    const std::uint64_t count = std::min(kStep, end - offset);
    if (::fallocate(fd, 0, static_cast<off_t>(offset), static_cast<off_t>(count)) == 0) {
      offset += count;
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

// Collapsing works even where shmem_enabled is "never". It needs one small page in each huge one,
// and is ten times slower if they are all there.
bool collapse(int fd, std::byte* base, std::uint64_t first, std::uint64_t end) {
  for (std::uint64_t at = first; at < end; at += kHugePageSize) {
    if (allocate(fd, at, alloc::kPageSize) != 0) return false;
  }
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (::madvise(base + first, end - first, kMadviseCollapse) == 0) return true;
    if (errno != EAGAIN) break;
  }
  return false;
}

os::MemoryLimit shm_volume() {
  struct statvfs volume{};
  if (::statvfs(kShmDirectory, &volume) != 0) return {};
  // A tmpfs mounted with size=0 has no limit, and reports no blocks.
  if (volume.f_blocks == 0) return {alloc::kMaxSize, alloc::kMaxSize};
  return {std::uint64_t{volume.f_blocks} * volume.f_frsize,
          std::uint64_t{volume.f_bavail} * volume.f_frsize};
}

}  // namespace

Result<bool> back_range(int fd, std::byte* base, std::uint64_t offset, std::uint64_t size) {
  const std::uint64_t first = alloc::round_up(offset, kHugePageSize);
  const std::uint64_t end = alloc::round_down(offset + size, kHugePageSize);
  const bool huge = first < end && collapse(fd, base, first, end);
  // A collapse can succeed and leave a tail unbacked, so only this is trusted.
  if (const int error = allocate(fd, offset, size); error != 0) {
    return os::system_error(
        error,
        fmt::format("cannot back {} more of the segment, with {} free in {}", format_size(size),
                    format_size(shm_free_bytes()), kShmDirectory),
        "free some of it or enlarge it (in Docker, --shm-size)");
  }
  return huge;
}

Status touch_range(std::byte* start, std::uint64_t size) {
  constexpr int kMadvisePopulateRead = 22;  // Linux 5.14.
  const std::uint64_t into_page = reinterpret_cast<std::uintptr_t>(start) % alloc::kPageSize;
  if (::madvise(start - into_page, size + into_page, kMadvisePopulateRead) == 0 || errno != EFAULT)
    return {};
  return os::system_error(ENOSPC,
                          fmt::format("cannot back {} more of the segment", format_size(size)),
                          "free some of /dev/shm or enlarge it (in Docker, --shm-size)");
}

void punch_range(int fd, std::uint64_t offset, std::uint64_t size) {
  ::fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(size));
}

std::uint64_t shm_free_bytes() { return shm_volume().spare; }

std::int64_t spare_memory() {
  const auto beyond_margin = [](const os::MemoryLimit& memory) {
    return static_cast<std::int64_t>(memory.spare - std::min(memory.limit / 16, kGiB));
  };
  const os::MemoryLimit machine = os::machine_memory();
  return std::min({beyond_margin(machine), beyond_margin(shm_volume()),
                   beyond_margin(os::tightest_memory_limit().value_or(machine))});
}

Status require_room_to_grow(const std::string& what, std::uint64_t size) {
  const auto refusal = [&](const std::string& why) {
    return Status(Code::kNoSpace,
                  fmt::format("{} cannot grow by {}: {}", what, format_size(size), why));
  };
  const auto margin = [](std::uint64_t whole) { return std::min(whole / 32, 128 * kMiB); };
  if (const os::MemoryLimit shm = shm_volume(); shm.spare < size + margin(shm.limit)) {
    return refusal(fmt::format(
        "{} has only {} free; remove blocks, free some of it or enlarge it (in Docker, --shm-size)",
        kShmDirectory, format_size(shm.spare)));
  }
  if (const auto cgroup = os::tightest_memory_limit();
      cgroup && cgroup->spare < size + 2 * margin(cgroup->limit)) {
    return refusal(fmt::format(
        "this process's cgroup has only {} left of its {}; remove blocks or raise that limit",
        format_size(cgroup->spare), format_size(cgroup->limit)));
  }
  if (const os::MemoryLimit machine = os::machine_memory();
      machine.spare < size + margin(machine.limit)) {
    return refusal(fmt::format("this machine has only {} available of its {}; free some of that",
                               format_size(machine.spare), format_size(machine.limit)));
  }
  return {};
}

Status require_memory_for(const std::string& what, std::uint64_t size) {
  if (const auto cgroup = os::tightest_memory_limit(); cgroup && size > cgroup->spare) {
    return {Code::kNoSpace,
            fmt::format("{} needs {}, but this process's cgroup has {} left of its limit of {}; "
                        "ask for less memory or raise that limit (in Docker, --memory; in systemd, "
                        "MemoryMax or MemoryHigh)",
                        what, format_size(size), format_size(cgroup->spare),
                        format_size(cgroup->limit))};
  }
  struct sysinfo machine{};
  if (::sysinfo(&machine) != 0) return {};
  const std::uint64_t all =
      (std::uint64_t{machine.totalram} + machine.totalswap) * machine.mem_unit;
  if (size <= all) return {};
  return {Code::kNoSpace,
          fmt::format("{} needs {}, but this machine has {} of memory and swap; ask for less", what,
                      format_size(size), format_size(all))};
}

bool probe_huge_pages() {
  if (os::file_size_limit() < kHugePageSize) return false;
  const os::Descriptor file(::open(kShmDirectory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (!file || ::ftruncate(file.get(), kHugePageSize) != 0) return false;
  const auto mapping = Mapping::map(file.get(), 0, kHugePageSize, Mapping::Access::kReadWrite);
  return mapping && collapse(file.get(), mapping->data(), 0, kHugePageSize);
}

}  // namespace spillway::segment
