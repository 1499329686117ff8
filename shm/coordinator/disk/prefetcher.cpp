#include "shm/coordinator/disk/prefetcher.hpp"

#include "shm/store/blocks/blocks.hpp"
#include "shm/store/disk/disk_copies.hpp"
#include "shm/store/disk/restores.hpp"

namespace spillway::coordinator {
namespace {

// Between two looks at the socket.
constexpr std::size_t kBlocksPerRound = 8192;
constexpr std::uint64_t kBytesPerRound = 32 * kMiB;
// These become resident together, as waking a worker takes as long as copying 64 KiB.
constexpr std::size_t kBlocksTogether = std::tuple_size_v<decltype(segment::Slot::reads)>;
constexpr std::uint64_t kBytesTogether = kMiB;
// Under one hold of the lock.
constexpr std::size_t kBlocksPerListing = 2048;
constexpr std::uint64_t kBytesPerListing = 16 * kMiB;

bool awaits_read(const store::Locked& locked, store::Id id) {
  return id != store::kNil && locked.entry(id).place() == store::Place::kAwaitingRead;
}

}  // namespace

// It goes on from the last one. If that has left the queue some are listed again, which is
// harmless.
std::vector<store::Id> Prefetcher::list_more(const store::Locked& locked) {
  const bool goes_on = batch_.peek() != store::kNil && awaits_read(locked, last_listed_);
  store::Id id = goes_on ? locked.entry(last_listed_).in_queue.next.get()
                         : locked.control.read_queue.first.get();
  std::vector<store::Id> ids;
  for (std::uint64_t bytes = 0;
       id != store::kNil && ids.size() < kBlocksPerListing && bytes < kBytesPerListing;
       id = locked.entry(id).in_queue.next) {
    last_listed_ = ids.emplace_back(id);
    bytes += segment_.keys[id].extent.size();
  }
  return ids;
}

std::uint64_t Prefetcher::take_next(store::Locked& locked, std::vector<Restore>& restores) const {
  std::uint64_t bytes = 0;
  while (restores.size() < kBlocksTogether && bytes < kBytesTogether) {
    const store::Id id = batch_.peek(restores.size());
    if (id == store::kNil) break;
    const bool is_ours = awaits_read(locked, id) && store::take_read(locked, id);
    restores.push_back({id, is_ours});
    if (is_ours) bytes += segment_.keys[id].extent.size();
  }
  return bytes;
}

bool Prefetcher::read(store::Id id) {
  const alloc::Extent& extent = segment_.keys[id].extent;
  const std::span into(segment_.writable(extent.start), extent.length());
  store::Location tried;
  return store::read_copy(segment_, tenure_, id, 0, into, for_files(), tried, &batch_).ok();
}

// One hold of the lock ends some restores and begins the next. So a worker that has caught up waits
// for those, where it would read a block that it found free a second time, and slowly.
Status Prefetcher::restore_some() {
  std::vector<Restore> restores;
  std::uint64_t bytes = 0;
  for (std::size_t blocks = 0;; blocks += restores.size()) {
    const bool is_over = blocks >= kBlocksPerRound || bytes >= kBytesPerRound || stopping_();
    store::Lock lock(segment_, tenure_);
    Status acquired = lock.acquire(for_the_lock());
    for (const Restore& restore : restores) {
      if (restore.is_ours && acquired) store::finish_restore(lock, restore.id, restore.succeeded);
      if (restore.is_ours && !acquired) store::abandon(segment_, restore.id);
    }
    if (!acquired || is_over) return acquired;
    restores.clear();
    bytes += take_next(lock, restores);
    const std::vector<store::Id> more =
        batch_.runs_low() ? list_more(lock) : std::vector<store::Id>();
    lock.release();
    if (restores.empty() && more.empty()) return {};
    batch_.add(more);
    for (Restore& restore : restores) {
      batch_.next();
      restore.succeeded = restore.is_ours && read(restore.id);
    }
  }
}

}  // namespace spillway::coordinator
