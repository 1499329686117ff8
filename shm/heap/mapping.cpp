#include "shm/heap/mapping.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

namespace spillway::heap {
namespace {

constexpr int kPrivateZeroes = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

}  // namespace

std::uint64_t system_page() { return static_cast<std::uint64_t>(::getpagesize()); }

std::span<std::byte> whole_system_pages(std::span<std::byte> bytes) {
  const std::uint64_t skipped = -address_of(bytes.data()) % system_page();
  if (bytes.size() <= skipped) return {};
  return bytes.subspan(skipped, (bytes.size() - skipped) & -system_page());
}

std::byte* map_private(std::uint64_t size, std::uint64_t alignment, std::uint64_t offset,
                       std::uint64_t front) {
  void* mapping = ::mmap(nullptr, size + alignment, PROT_READ | PROT_WRITE, kPrivateZeroes, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::uint64_t skipped = (offset - front - address_of(mapping)) % alignment;
  std::byte* start = static_cast<std::byte*>(mapping) + skipped;
  if (skipped != 0) ::munmap(mapping, skipped);
  ::munmap(start + size, alignment - skipped);
  return start;
}

// With an old size of 0, mremap makes a second mapping of shared pages, and needs no descriptor.
bool map_again(std::span<std::byte> shared, std::byte* to) {
  return shared.empty() ||
         ::mremap(shared.data(), 0, shared.size(), MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED;
}

void make_private(std::span<std::byte> bytes) noexcept {
  const auto replace = [&] {
    return ::mmap(bytes.data(), bytes.size(), PROT_READ | PROT_WRITE, kPrivateZeroes | MAP_FIXED,
                  -1, 0) != MAP_FAILED;
  };
  if (replace()) return;
  // At vm.max_map_count, only this makes room. Carrying on without it would leave another worker's
  // memory open to our writes.
  if (::munmap(bytes.data(), bytes.size()) != 0 || !replace()) std::abort();
}

Status cannot_map(std::uint64_t size) {
  const std::string cause = std::generic_category().message(errno);
  return {Code::kIo, "cannot map " + format_size(size) + " for a task heap: " + cause +
                         "; check ulimit -v and vm.max_map_count"};
}

}  // namespace spillway::heap
