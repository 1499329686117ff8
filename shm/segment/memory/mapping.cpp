#include "shm/segment/memory/mapping.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <boost/interprocess/mapped_region.hpp>

#include "alloc/sizing.hpp"
#include "shm/os/system_error.hpp"
#include "shm/segment/memory/backing.hpp"

namespace spillway::segment {
namespace {

namespace ipc = boost::interprocess;

struct MappableDescriptor {
  int fd;
  ipc::mapping_handle_t get_mapping_handle() const { return {fd, false}; }
};

}  // namespace

Status mapping_failed(int error, std::uint64_t size) {
  const std::string action = "cannot map " + format_size(size);
  rlimit limit{};
  if (error != ENOMEM || ::getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return os::system_error(error, action);
  }
  return os::system_error(
      error, action,
      fmt::format("this process's address space is limited to {} (ulimit -v, or "
                  "spark.executor.pyspark.memory), and shared mappings count: raise "
                  "the limit by about twice the store's size",
                  format_size(limit.rlim_cur)));
}

Result<Mapping> Mapping::map(int fd, std::uint64_t offset, std::uint64_t size, Access access) {
  // Reserves too much, keeps the aligned part, and maps over that.
  void* reserved = ::mmap(nullptr, size + kHugePageSize, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) return mapping_failed(errno, size);
  const auto address = reinterpret_cast<std::uintptr_t>(reserved);
  const std::uint64_t lead = alloc::round_up(address, kHugePageSize) - address;
  std::byte* start = static_cast<std::byte*>(reserved) + lead;
  if (lead != 0) ::munmap(reserved, lead);
  ::munmap(start + size, kHugePageSize - lead);
  Result<Mapping> mapped = map_fixed(start, fd, offset, size, access, 0);
  if (!mapped) ::munmap(start, size);
  return mapped;
}

Result<Mapping> Mapping::map_at(std::byte* address, int fd, std::uint64_t offset,
                                std::uint64_t size, Access access) {
  return map_fixed(address, fd, offset, size, access, MAP_FIXED_NOREPLACE);
}

// MAP_FIXED goes with MAP_FIXED_NOREPLACE too, for the sake of Valgrind and the sanitizers.
Result<Mapping> Mapping::map_fixed(std::byte* address, int fd, std::uint64_t offset,
                                   std::uint64_t size, Access access, int flags) {
  try {
    const auto region = std::make_shared<ipc::mapped_region>(
        MappableDescriptor{fd}, access == Access::kReadOnly ? ipc::read_only : ipc::read_write,
        static_cast<ipc::offset_t>(offset), size, address, MAP_FIXED | flags);
    ::madvise(address, size, MADV_DONTDUMP);  // A core dump would read, and so back, every page.
    return Mapping({region, address});
  } catch (const ipc::interprocess_exception& error) {
    if (error.get_native_error() != EEXIST && error.get_native_error() != EINVAL)
      return mapping_failed(error.get_native_error(), size);
    return Status(Code::kAlreadyExists,
                  fmt::format("something else is mapped at {}", fmt::ptr(address)));
  }
}

}  // namespace spillway::segment
