#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "shm/client/session.hpp"
#include "shm/segment/mapping.hpp"
#include "spillway/status.hpp"

namespace spillway::detail {

// Stands in for an extent when the pool has no room. Mapped, so that it can be made read-only and
// goes straight back to the kernel. Reports show it under its worker.
class PrivateBuffer {
 public:
  [[gnu::noinline]] static Result<std::unique_ptr<PrivateBuffer>> map(Session& session,
                                                                      std::size_t size) {
    void* memory = ::mmap(nullptr, std::max<std::size_t>(size, 1), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return segment::mapping_failed(errno, size);
    if (size >= 2 * kMiB) ::madvise(memory, size, MADV_HUGEPAGE);
    return std::unique_ptr<PrivateBuffer>(
        new PrivateBuffer(session, {static_cast<std::byte*>(memory), size}));
  }
  // With one system call and no page faults to come, which for small ones is most of the cost. Each
  // has pages of its own. None if they cannot all be had.
  static std::vector<std::unique_ptr<PrivateBuffer>> map_together(
      Session& session, std::span<const std::size_t> sizes) {
    std::size_t total = 0;
    for (const std::size_t size : sizes) total += pages_for(size);
    std::vector<std::unique_ptr<PrivateBuffer>> buffers;
    buffers.reserve(sizes.size());
    void* memory = ::mmap(nullptr, total, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED) return buffers;
    auto* next = static_cast<std::byte*>(memory);
    for (const std::size_t size : sizes) {
      buffers.push_back(std::unique_ptr<PrivateBuffer>(new PrivateBuffer(session, {next, size})));
      next += pages_for(size);
    }
    return buffers;
  }
  PrivateBuffer(const PrivateBuffer&) = delete;
  PrivateBuffer& operator=(const PrivateBuffer&) = delete;
  [[gnu::noinline]] ~PrivateBuffer() {
    // Whole pages, or TSan remembers the tail, and blames an io_uring that is later mapped there.
    ::munmap(bytes_.data(), pages_for(bytes_.size()));
    if (!session_->inherited()) session_->slot.private_bytes -= bytes_.size();
  }

  std::span<std::byte> bytes() const { return bytes_; }
  // With one system call for each run of neighbours. Any may be null.
  static void make_read_only(std::span<const std::unique_ptr<PrivateBuffer>> buffers) {
    std::span<std::byte> run;
    const auto protect = [&run] {
      if (!run.empty()) ::mprotect(run.data(), run.size(), PROT_READ);
    };
    for (const auto& buffer : buffers) {
      if (!buffer) continue;
      if (buffer->bytes_.data() != run.data() + run.size()) {
        protect();
        run = buffer->bytes_.first(0);
      }
      run = {run.data(), run.size() + pages_for(buffer->bytes_.size())};
    }
    protect();
  }

 private:
  PrivateBuffer(Session& session, std::span<std::byte> bytes)
      : session_(share(session)), bytes_(bytes) {
    session.slot.private_bytes += bytes.size();
  }
  static std::size_t pages_for(std::size_t size) {
    return alloc::round_up(std::max<std::size_t>(size, 1),
                           static_cast<std::size_t>(::getpagesize()));
  }

  SessionRef session_;
  std::span<std::byte> bytes_;
};

}  // namespace spillway::detail
