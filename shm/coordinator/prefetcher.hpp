#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "iouring/read/run.hpp"
#include "iouring/spill_store.hpp"
#include "shm/store/lock.hpp"

namespace spillway::coordinator {

// Reads the blocks for which a prefetch has made room. Long runs of them come straight from the
// disk, a few at a time, and the others through the page cache.
class Prefetcher {
 public:
  Prefetcher(const segment::Segment& segment, segment::Tenure tenure,
             const iouring::SpillStore& disk, std::function<bool()> stopping)
      : segment_(segment), tenure_(tenure), disk_(disk), stopping_(std::move(stopping)) {}

  // Waits for the disk. A block that cannot be read stays there, and its reader learns why.
  Status restore_some();

 private:
  static constexpr std::uint64_t kLongestRun = 2 * kMiB;
  static constexpr std::size_t kRunsAtOnce = 4;

  struct Neighbours {
    std::vector<store::Id> ids;
    std::uint32_t file = 0;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;  // Or 0, for a block with a file of its own.
  };
  struct alignas(kLongestRun) Buffers {
    std::array<std::array<std::byte, kLongestRun>, kRunsAtOnce> of_run;
  };

  Result<std::vector<Neighbours>> list_wanted() const;
  std::optional<iouring::Run> fetch(const Neighbours& blocks, std::span<std::byte> buffer) const;
  Status restore(std::span<const store::Id> ids, const iouring::Run* run) const;

  // It does not wait for its own socket.
  segment::Patience for_files() const { return {Timeout::zero(), &stopping_}; }
  segment::Patience for_the_lock() const { return {segment::Deadline::kSlice, &stopping_}; }

  const segment::Segment& segment_;
  const segment::Tenure tenure_;
  const iouring::SpillStore& disk_;
  const std::function<bool()> stopping_;
  std::unique_ptr<Buffers> buffers_;
};

}  // namespace spillway::coordinator
