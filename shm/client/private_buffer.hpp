#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <cstddef>
#include <memory>
#include <span>

#include "shm/segment/mapping.hpp"
#include "spillway/status.hpp"

namespace spillway::detail {

// Stands in for an extent when the pool has no room. Mapped, so that it can be made read-only and
// goes straight back to the kernel.
class PrivateBuffer {
 public:
  static Result<std::unique_ptr<PrivateBuffer>> map(std::size_t size) {
    void* memory = ::mmap(nullptr, mapped_size(size), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return segment::mapping_failed(errno, size);
    ::madvise(memory, size, MADV_HUGEPAGE);
    return std::unique_ptr<PrivateBuffer>(
        new PrivateBuffer({static_cast<std::byte*>(memory), size}));
  }
  PrivateBuffer(const PrivateBuffer&) = delete;
  PrivateBuffer& operator=(const PrivateBuffer&) = delete;
  ~PrivateBuffer() { ::munmap(bytes_.data(), mapped_size(bytes_.size())); }

  std::span<std::byte> bytes() const { return bytes_; }
  void make_read_only() const { ::mprotect(bytes_.data(), mapped_size(bytes_.size()), PROT_READ); }

 private:
  explicit PrivateBuffer(std::span<std::byte> bytes) : bytes_(bytes) {}
  static std::size_t mapped_size(std::size_t size) { return std::max<std::size_t>(size, 1); }

  std::span<std::byte> bytes_;
};

}  // namespace spillway::detail
