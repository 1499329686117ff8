#include "shm/coordinator/prefetcher.hpp"

#include <sys/mman.h>

#include <deque>
#include <future>

#include "shm/store/disk_copies.hpp"
#include "shm/store/restores.hpp"

namespace spillway::coordinator {
namespace {

// Between two looks at the socket.
constexpr std::size_t kBlocksPerTurn = 8192;
constexpr std::uint64_t kBytesPerTurn = 32 * kMiB;
// Shorter ones gain more from being asked for all at once.
constexpr std::uint64_t kShortestRun = 256 * kKiB;

}  // namespace

Result<std::vector<Prefetcher::Neighbours>> Prefetcher::list_wanted() const {
  store::Lock lock(segment_, tenure_);
  if (Status acquired = lock.acquire(for_the_lock()); !acquired) return acquired;
  std::vector<Neighbours> wanted;
  std::size_t blocks = 0;
  std::uint64_t bytes = 0;
  for (store::Id id = lock.control.read_queue.first;
       id != store::kNil && blocks++ < kBlocksPerTurn && bytes < kBytesPerTurn;
       id = lock.entry(id).in_queue.next) {
    const iouring::Location at = store::disk_copy_of(lock.entry(id));
    const std::uint64_t end = iouring::round_up(at.offset + at.length, iouring::kPage);
    const auto continues = [&](const Neighbours& run) {
      return at.file == run.file && at.offset >= run.begin &&
             at.offset <= run.end + store::kLargestGap && end <= run.begin + kLongestRun;
    };
    if (wanted.empty() || !continues(wanted.back()))
      wanted.push_back({{}, at.file, iouring::round_down(at.offset, iouring::kPage)});
    wanted.back().ids.push_back(id);
    if (!iouring::has_own_file(at)) wanted.back().end = std::max(wanted.back().end, end);
    bytes += segment_.keys[id].extent.size();
  }
  return wanted;
}

std::optional<iouring::Run> Prefetcher::fetch(const Neighbours& blocks,
                                              std::span<std::byte> buffer) const {
  Result<iouring::SpillFile> file = disk_.open_for_reading(blocks.file, true);
  if (!file || !file->direct) return std::nullopt;
  iouring::Run run(blocks.file, std::move(*file));
  const bool is_packed = blocks.end != 0;
  if (run.is_cached(is_packed ? (blocks.begin + blocks.end) / 2 : kShortestRun))
    return std::nullopt;
  // A whole frame is a long enough request alone, and is read in place.
  const bool is_one_frame =
      blocks.ids.size() == 1 && blocks.end - blocks.begin >= iouring::kFrameSize;
  if (is_packed && !is_one_frame)
    run.fetch(blocks.begin, buffer.first(std::min(blocks.end - blocks.begin, kLongestRun)));
  return run;
}

Status Prefetcher::restore(std::span<const store::Id> ids, const iouring::Run* run) const {
  for (const store::Id id : ids) {
    if (stopping_()) break;
    store::Lock lock(segment_, tenure_);
    if (Status acquired = lock.acquire(for_the_lock()); !acquired) return acquired;
    if (lock.entry(id).place() == store::Place::kAwaitingRead && store::take_read(lock, id))
      (void)store::restore(lock, id, for_files(), for_the_lock().limit, run);
  }
  return {};
}

Status Prefetcher::restore_some() {
  const Result<std::vector<Neighbours>> wanted = list_wanted();
  if (!wanted) return wanted.status();
  // What was written through the page cache is likely to be there still.
  const bool may_bypass = segment_.control.statistics.disk.direct != 0;
  std::vector<store::Id> scattered;
  std::vector<const Neighbours*> runs;
  for (const Neighbours& blocks : *wanted) {
    if (may_bypass && (blocks.end == 0 || blocks.end - blocks.begin >= kShortestRun)) {
      runs.push_back(&blocks);
    } else {
      std::ranges::copy(blocks.ids, std::back_inserter(scattered));
    }
  }
  if (!runs.empty() && !buffers_) {
    buffers_ = std::make_unique_for_overwrite<Buffers>();
    ::madvise(buffers_.get(), sizeof(Buffers), MADV_HUGEPAGE);
  }

  store::read_ahead(segment_, scattered, for_files());
  std::deque<std::future<std::optional<iouring::Run>>> fetching;
  for (std::size_t done = 0; done < runs.size(); ++done, fetching.pop_front()) {
    for (std::size_t next = done + fetching.size();
         next < std::min(runs.size(), done + kRunsAtOnce); ++next) {
      // With no thread to be had, it is fetched when its turn comes.
      fetching.push_back(std::async(std::launch::async | std::launch::deferred, [&, next] {
        return fetch(*runs[next], buffers_->of_run[next % kRunsAtOnce]);
      }));
    }
    const std::optional<iouring::Run> run = fetching.front().get();
    if (!run) store::read_ahead(segment_, runs[done]->ids, for_files());
    if (Status restored = restore(runs[done]->ids, run ? &*run : nullptr); !restored)
      return restored;
  }
  return restore(scattered, nullptr);
}

}  // namespace spillway::coordinator
