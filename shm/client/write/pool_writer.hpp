#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "shm/client/write/name_claim.hpp"

namespace spillway::detail {

// Writes a claimed block in its pool.
class PoolWriter {
 public:
  explicit PoolWriter(NameClaim& claim) : claim_(claim) {}

  // Makes room for `capacity` bytes in all, which may move what is written. False if the pool has
  // none and the level has disk; kNoMemory if it has not.
  Result<bool> reserve(SessionLock& lock, std::uint64_t capacity);
  bool has_room_for(std::uint64_t more) const {
    return data_ != nullptr && more <= capacity_ - size_;
  }

  // All of it, or nothing if it is interrupted.
  Status append(std::span<const std::byte> source);
  void resize(std::uint64_t size) { size_ = size; }
  std::uint64_t size() const { return size_; }
  std::span<std::byte> bytes() const { return {data_, size_}; }

  Status seal();
  Result<View> seal_to_view();

 private:
  [[gnu::noinline]] Result<bool> enlarge(SessionLock& lock, std::uint64_t capacity);
  Status await_extent(SessionLock& lock);
  void find_extent(const store::Locked& locked);
  Status leave_disk();
  Status refuse(std::uint64_t size, const std::string& reason) const;

  NameClaim& claim_;
  std::byte* data_ = nullptr;
  std::uint64_t size_ = 0;
  std::uint64_t capacity_ = 0;
};

}  // namespace spillway::detail
