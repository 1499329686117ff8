#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "shm/client/session/session.hpp"

namespace spillway::detail {

// Private memory with the bytes of this process's views of one store, for a forked child that
// cannot have pins. The parent makes it while its own pins still keep those bytes.
class ViewCopies {
 public:
  // For the views of those of `sessions` that are attached to `segment`. Needs forks held off.
  // Fails with kNoSpace or kNoMemory if that much cannot be exempt.
  static Result<ViewCopies> make(const segment::Segment& segment,
                                 std::span<Session* const> sessions);

  std::uint64_t size() const { return size_; }
  // For Segment::revoke_views().
  std::byte* release() { return pools_.release(); }

 private:
  struct Unmap {
    std::size_t size;
    void operator()(std::byte* memory) const;
  };

  ViewCopies(std::byte* pools, std::size_t mapped, std::uint64_t size)
      : pools_(pools, Unmap{mapped}), size_(size) {}

  std::unique_ptr<std::byte, Unmap> pools_;  // As large as the pools, and sparse.
  std::uint64_t size_;
};

}  // namespace spillway::detail
