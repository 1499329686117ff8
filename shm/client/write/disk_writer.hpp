#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "shm/client/write/name_claim.hpp"

namespace spillway::detail {

// A store that evicts when full would drop all that it has for a block that exceeds its disk,
// frame by frame, and fail all the same. This fails first, with kNoSpace.
[[gnu::noinline]] Status require_disk_for(const NameClaim& claim, std::uint64_t size);
// Gives up whatever the claim has on disk.
[[gnu::noinline]] Status discard_earlier_try(NameClaim& claim);
// Writes all of a claimed block to disk or stages it, in place of whatever an earlier try left.
[[gnu::noinline]] Status write_block_to_disk(NameClaim& claim, std::span<const std::byte> source);

// Writes a claimed block to disk as it comes, keeping less than a frame in memory. What is on disk
// is no longer in hand, so a write that fails costs the claim.
class DiskWriter {
 public:
  explicit DiskWriter(NameClaim& claim) : claim_(claim) {}

  // Starts with what was written in the pool, and gives that memory back. A failure leaves it
  // there.
  Status take_over(std::span<const std::byte> unrolled);
  Status append(std::span<const std::byte> source);
  std::uint64_t size() const { return size_; }

  [[gnu::noinline]] Status seal();
  Result<View> seal_to_view();

 private:
  Status write(std::span<const std::byte> source);
  Status finish();

  NameClaim& claim_;
  std::uint64_t size_ = 0;
  std::vector<std::byte> tail_;
  bool finished_ = false;  // A seal failed after the last frame, so nothing can follow that.
};

}  // namespace spillway::detail
