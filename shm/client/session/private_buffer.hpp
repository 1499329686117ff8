#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <memory>
#include <span>

#include "shm/client/session/session.hpp"
#include "shm/segment/memory/mapping.hpp"
#include "spillway/status.hpp"

namespace spillway::detail {

// Stands in for an extent when the pool has no room. Mapped, so that it can be made read-only and
// goes straight back to the kernel. Reports show it under its worker.
class PrivateBuffer {
 public:
  [[gnu::noinline]] static Result<std::unique_ptr<PrivateBuffer>> map(Session& session,
                                                                      std::size_t size) {
    // Its user is about to write it all, and small pages are cheaper together than a fault each.
    const int populate = size < 2 * kMiB ? MAP_POPULATE : 0;
    void* memory = ::mmap(nullptr, pages_for(size), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | populate, -1, 0);
    if (memory == MAP_FAILED) return segment::mapping_failed(errno, size);
    if (size >= 2 * kMiB) ::madvise(memory, size, MADV_HUGEPAGE);
    return std::unique_ptr<PrivateBuffer>(
        new PrivateBuffer(session, {static_cast<std::byte*>(memory), size}));
  }
  PrivateBuffer(const PrivateBuffer&) = delete;
  PrivateBuffer& operator=(const PrivateBuffer&) = delete;
  [[gnu::noinline]] ~PrivateBuffer() {
    // Whole pages, or TSan remembers the tail, and blames an io_uring that is later mapped there.
    ::munmap(bytes_.data(), pages_for(bytes_.size()));
    if (!session_->inherited()) session_->slot.private_bytes -= bytes_.size();
  }

  std::span<std::byte> bytes() const { return bytes_; }
  void make_read_only() const { ::mprotect(bytes_.data(), pages_for(bytes_.size()), PROT_READ); }

  // For the pins of its views. It begins with one owner, and goes with the last.
  PrivateBuffer* add_owner() {
    owners_.fetch_add(1, std::memory_order_relaxed);
    return this;
  }
  void release() {
    // Every owner's reads precede the unmapping.
    if (owners_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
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
  std::atomic<std::size_t> owners_ = 1;
};

}  // namespace spillway::detail
