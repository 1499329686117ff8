#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "shm/client/tasks/page_source.hpp"
#include "shm/heap/growing/free_space.hpp"
#include "shm/heap/growing/thread_cache.hpp"
#include "shm/heap/heap.hpp"

namespace spillway::heap {

// Small blocks come from a cache for each thread, and the rest from the free space.
//
// A spill callback must get memory back at once, whichever thread allocated it, even one that is
// asleep. mimalloc cannot do that; see docs/internals/interfaces.md.
class GrowingHeap final : public Heap, public std::enable_shared_from_this<GrowingHeap> {
 public:
  static std::shared_ptr<Heap> create(detail::PageSource source);
  explicit GrowingHeap(detail::PageSource source);
  ~GrowingHeap() override;

  std::uint64_t size() const override { return free_space_.held(); }
  void* reallocate(void* block, std::size_t old_bytes, std::size_t bytes,
                   std::size_t alignment) override;
  void trim() override;
  void evacuate() noexcept override;

 private:
  using Effort = detail::PageSource::Effort;
  class Lock;
  class Everywhere;
  class ThreadCaches;

  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* block, std::size_t bytes, std::size_t alignment) override;
  // Each of these does more than the one before. `last` is the rounded size less one.
  void* allocate_from_next_slab(ThreadCache& cache, std::size_t bytes, std::size_t last);
  void* allocate_small(std::size_t bytes, std::size_t last);
  void* allocate_or_grow(std::size_t bytes, const FreeSpace::Request& request, ThreadCache* cache);
  void refile_and_leave(ThreadCache& cache, Slab& slab);
  void deallocate_small(void* block);
  void deallocate_locking(void* block, std::size_t last);

  // In reallocation.cpp. Only a block that is a region of its own can be enlarged.
  void* enlarge(std::byte* block, std::size_t old_bytes, std::size_t bytes, std::size_t alignment);
  void* shrink(std::byte* block, std::size_t old_bytes, std::size_t bytes, std::size_t alignment);

  // Null in place of waiting or spilling.
  void* allocate_if_room(std::size_t bytes, std::size_t alignment);
  // Takes `size` more of the pool for `use`, by spilling if it must, or throws.
  void* grow(std::size_t bytes, std::uint64_t size,
             const std::function<void*(std::vector<Page>)>& use,
             const std::function<void*()>& try_without);
  // From what the heap has, or from `fresh`. With a cache, the request is for a block in a slab.
  void* try_allocate(std::size_t bytes, const FreeSpace::Request& request, ThreadCache* cache,
                     std::unique_ptr<Region> fresh = {});
  ThreadCache& find_cache();
  void leave_cache(ThreadCache& cache);

  // These need the mutex.
  void* take_block(ThreadCache& cache, unsigned size_class, std::unique_ptr<Region>& fresh);
  void close(ThreadCache& cache);
  void shed(ThreadCache& cache);

  const std::uint64_t id_;  // Unlike its address, never that of an earlier heap.
  const bool can_bias_ = BiasedLock::prepare();
  detail::PageSource source_;
  std::recursive_timed_mutex spilling_;

  // Never held across a call into the client, which may wait, fork or call back.
  alignas(64) std::mutex mutex_;
  bool evacuated_ = false;  // Then the caches and the free space are never read again.
  std::deque<ThreadCache> caches_;
  std::size_t threads_ = 0;
  FreeSpace free_space_;
};

// The heap's mutex. What has become surplus under it goes back to the pool after it.
class GrowingHeap::Lock {
 public:
  explicit Lock(GrowingHeap& heap, bool keep_nothing = false)
      : heap_(heap), keep_nothing_(keep_nothing) {
    heap_.mutex_.lock();
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() {
    const Regions surplus = heap_.evacuated_ ? Regions() : heap_.free_space_.surplus(keep_nothing_);
    heap_.mutex_.unlock();
  }

 private:
  GrowingHeap& heap_;
  bool keep_nothing_;
};

}  // namespace spillway::heap
