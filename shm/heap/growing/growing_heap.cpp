#include "shm/heap/growing/growing_heap.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <vector>

namespace spillway::heap {
namespace {

struct CacheInUse {
  std::uint64_t heap_id = 0;
  ThreadCache* cache = nullptr;
};
// Initial-exec, or each use would be a call.
[[gnu::tls_model("initial-exec")]] constinit thread_local CacheInUse latest;

constexpr FreeSpace::Request kSlabRequest{kSlab, kSlab};

std::uint64_t next_heap_id() {
  static std::atomic<std::uint64_t> count = 0;
  return ++count;
}

}  // namespace

// The heaps of this process, which a forked child must not share with its parent.
class GrowingHeap::Everywhere {
 public:
  static Everywhere& get() {
    static auto* const all = new Everywhere;  // Never destroyed: a heap may be a static object.
    return *all;
  }
  void add(GrowingHeap* heap) {
    const std::lock_guard lock(mutex_);
    heaps_.push_back(heap);
  }
  void remove(GrowingHeap* heap) {
    const std::lock_guard lock(mutex_);
    std::erase(heaps_, heap);
  }

 private:
  Everywhere() {
    ::pthread_atfork([] { get().lock(); }, [] { get().unlock(); }, [] { get().in_child(); });
  }
  void lock() {
    mutex_.lock();
    for (GrowingHeap* heap : heaps_) heap->mutex_.lock();
  }
  void unlock() {
    for (GrowingHeap* heap : heaps_) heap->mutex_.unlock();
    mutex_.unlock();
  }
  void in_child() {
    for (GrowingHeap* heap : heaps_) {
      for (ThreadCache& cache : heap->caches_) cache.bias.close_unattended();
      if (!std::exchange(heap->evacuated_, true)) heap->free_space_.hide();
    }
    unlock();
  }

  std::mutex mutex_;
  std::vector<GrowingHeap*> heaps_;
};

// The calling thread's caches. A key's destructor gives them up, since that runs after those of
// thread_local objects, which may still allocate.
class GrowingHeap::ThreadCaches {
 public:
  // Also makes it the latest.
  static ThreadCache* find(std::uint64_t heap_id) {
    if (own_ == nullptr) return nullptr;
    for (const Entry& entry : own_->entries_) {
      if (entry.use.heap_id == heap_id) return (latest = entry.use).cache;
    }
    return nullptr;
  }
  static void add(GrowingHeap& heap, ThreadCache& cache) {
    if (own_ == nullptr) {
      own_ = new ThreadCaches;
      if (const auto& key = exit_key()) ::pthread_setspecific(*key, own_);
    }
    std::erase_if(own_->entries_, [](const Entry& entry) { return entry.heap.expired(); });
    latest = own_->entries_.emplace_back(Entry{{heap.id_, &cache}, heap.weak_from_this()}).use;
  }
  static const std::optional<pthread_key_t>& exit_key() {
    static const auto key = [] {
      pthread_key_t created{};
      return ::pthread_key_create(&created, at_exit) == 0 ? std::optional(created) : std::nullopt;
    }();
    return key;
  }

 private:
  struct Entry {
    CacheInUse use;
    std::weak_ptr<GrowingHeap> heap;
  };

  static void at_exit(void* /*own*/) {
    const std::unique_ptr<ThreadCaches> own(std::exchange(own_, nullptr));
    latest = {};
    for (const Entry& entry : own->entries_) {
      if (const auto heap = entry.heap.lock()) heap->leave_cache(*entry.use.cache);
    }
  }

  [[gnu::tls_model("initial-exec")]] static inline thread_local ThreadCaches* own_ = nullptr;
  std::vector<Entry> entries_;
};

std::shared_ptr<Heap> GrowingHeap::create(detail::PageSource source) {
  auto heap = std::make_shared<GrowingHeap>(std::move(source));
  heap->source_.admit(heap);
  return heap;
}

GrowingHeap::GrowingHeap(detail::PageSource source)
    : id_(next_heap_id()), source_(std::move(source)), free_space_(source_.pool_size()) {
  Everywhere::get().add(this);
}

GrowingHeap::~GrowingHeap() { Everywhere::get().remove(this); }

void* GrowingHeap::do_allocate(std::size_t bytes, std::size_t alignment) {
  const std::size_t last = last_byte(bytes, alignment);
  if (last >= kLargestInSlab) [[unlikely]] {
    if (last >= source_.pool_size()) {
      refuse(bytes, source_.counted({Code::kNoMemory, "its whole pool has only " +
                                                          format_size(source_.pool_size())}));
    }
    return allocate_or_grow(bytes, {last + 1, alignment}, nullptr);
  }
  ThreadCache* cache = latest.cache;
  if (latest.heap_id != id_ || !cache->bias.enter()) [[unlikely]]
    return allocate_small(bytes, last);
  void* block = cache->take(size_class_for(last));
  if (block == nullptr) [[unlikely]]
    return allocate_from_next_slab(*cache, bytes, last);
  cache->bias.leave();
  return block;
}

// Starts inside the biased lock.
[[gnu::noinline]] void* GrowingHeap::allocate_from_next_slab(ThreadCache& cache, std::size_t bytes,
                                                             std::size_t last) {
  void* block = cache.take_from_next(size_class_for(last));
  cache.bias.leave();
  return block != nullptr ? block : allocate_or_grow(bytes, {last + 1, 1}, &cache);
}

[[gnu::noinline]] void* GrowingHeap::allocate_small(std::size_t bytes, std::size_t last) {
  ThreadCache& cache = find_cache();
  if (!cache.bias.enter()) return allocate_or_grow(bytes, {last + 1, 1}, &cache);
  void* block = cache.take(size_class_for(last));
  if (block == nullptr) return allocate_from_next_slab(cache, bytes, last);
  cache.bias.leave();
  return block;
}

[[gnu::noinline]] void* GrowingHeap::allocate_or_grow(std::size_t bytes,
                                                      const FreeSpace::Request& request,
                                                      ThreadCache* cache) {
  if (void* block = try_allocate(bytes, request, cache)) return block;

  const Region::Shape shape = (cache != nullptr ? kSlabRequest : request).shape();
  const auto use = [&](std::vector<Page> pages) {
    auto region = Region::map(std::move(pages), shape);
    if (!region) refuse(bytes, region.message());
    return try_allocate(bytes, request, cache, *std::move(region));
  };
  return grow(bytes, shape.size, use, [&] { return try_allocate(bytes, request, cache); });
}

void* GrowingHeap::allocate_if_room(std::size_t bytes, std::size_t alignment) {
  const std::size_t last = last_byte(bytes, alignment);
  ThreadCache* const cache = last < kLargestInSlab ? &find_cache() : nullptr;
  const FreeSpace::Request request{last + 1, alignment};
  if (void* block = try_allocate(bytes, request, cache)) return block;

  const Region::Shape shape = (cache != nullptr ? kSlabRequest : request).shape();
  auto pages = source_.take(shape.size, system_page(), Effort::kEvict);
  auto region = pages ? Region::map(*std::move(pages), shape) : pages.status();
  return region ? try_allocate(bytes, request, cache, *std::move(region)) : nullptr;
}

void* GrowingHeap::grow(std::size_t bytes, std::uint64_t size,
                        const std::function<void*(std::vector<Page>)>& use,
                        const std::function<void*()>& try_without) {
  const auto alive = shared_from_this();  // A spill callback may destroy the TaskHeap.
  std::unique_lock spilling(spilling_, std::defer_lock);
  for (Effort effort = Effort::kWait;; effort = Effort::kSpill) {
    auto pages = source_.take(size, system_page(), effort);
    if (pages) return use(*std::move(pages));
    const bool last_try = effort == Effort::kSpill || pages.code() != Code::kNoMemory;
    // A consumer that is spilling for another thread would be passed over, so wait for that. The
    // limit is for a callback that waits for this thread in turn.
    if (!last_try) std::ignore = spilling.try_lock_for(source_.wait_limit());
    // Other caches may have room, and a spill may have made some without emptying a chunk.
    trim();
    if (void* block = try_without()) return block;
    if (last_try) refuse(bytes, source_.counted(pages.status()));
  }
}

void* GrowingHeap::try_allocate(std::size_t bytes, const FreeSpace::Request& request,
                                ThreadCache* cache, std::unique_ptr<Region> fresh) {
  const Lock lock(*this);
  if (evacuated_) refuse(bytes, kEvacuated);
  if (cache != nullptr) return take_block(*cache, size_class_for(request.size - 1), fresh);
  return fresh ? free_space_.take_from_new(std::move(fresh), request) : free_space_.take(request);
}

void* GrowingHeap::take_block(ThreadCache& cache, unsigned size_class,
                              std::unique_ptr<Region>& fresh) {
  cache.empty_inbox();
  cache.allow(free_space_.slack() / kSlab / threads_);
  if (can_bias_) cache.bias.open();
  if (void* block = cache.take(size_class)) return block;
  if (void* block = cache.take_from_next(size_class)) return block;

  for (ThreadCache& other : caches_) {
    if (!other.bias.is_open() && &other != &cache && cache.take_over_partial(other, size_class))
      return cache.take_from_next(size_class);
  }
  std::byte* start = free_space_.take(kSlabRequest);
  if (start == nullptr && fresh) start = free_space_.take_from_new(std::move(fresh), kSlabRequest);
  if (start == nullptr) return nullptr;
  Slab& slab = *new (Slab::of(start)) Slab;
  slab.start = start;
  cache.add_empty(slab);
  return cache.take_from_next(size_class);
}

void GrowingHeap::do_deallocate(void* block, std::size_t bytes, std::size_t alignment) {
  const std::size_t last = last_byte(bytes, alignment);
  if (last >= kLargestInSlab) [[unlikely]]
    return deallocate_locking(block, last);
  if (latest.heap_id != id_) [[unlikely]]
    return deallocate_small(block);
  ThreadCache& cache = *latest.cache;
  if (cache.bias.enter()) [[likely]] {
    if (Slab& slab = *Slab::of(block); slab.owner == &cache) [[likely]] {
      if (ThreadCache::put(slab, block)) [[unlikely]]
        return refile_and_leave(cache, slab);
      return cache.bias.leave();
    }
    cache.bias.leave();
  }
  deallocate_locking(block, last);
}

[[gnu::noinline]] void GrowingHeap::refile_and_leave(ThreadCache& cache, Slab& slab) {
  const bool has_surplus = cache.refile(slab);
  cache.bias.leave();
  if (!has_surplus) return;
  const Lock lock(*this);
  if (evacuated_) return;
  cache.empty_inbox();
  if (cache.is_over_allowance()) shed(cache);
}

[[gnu::noinline]] void GrowingHeap::deallocate_small(void* block) {
  if (ThreadCaches::find(id_) != nullptr) return do_deallocate(block, 1, 1);
  deallocate_locking(block, 0);
}

[[gnu::noinline]] void GrowingHeap::deallocate_locking(void* block, std::size_t last) {
  const Lock lock(*this);
  if (evacuated_) return;
  if (last >= kLargestInSlab || Slab::of(block)->owner == nullptr)
    return free_space_.put(static_cast<std::byte*>(block), last + 1);

  Slab& slab = *Slab::of(block);
  ThreadCache& owner = *slab.owner;
  if (owner.bias.is_open()) {
    if (owner.post(slab, block)) close(owner);
    return;
  }
  if (ThreadCache::put(slab, block) && owner.refile(slab)) shed(owner);
  if (can_bias_ && latest.heap_id == id_ && latest.cache == &owner) owner.bias.open();
}

ThreadCache& GrowingHeap::find_cache() {
  if (ThreadCache* cache = ThreadCaches::find(id_)) return *cache;
  const Lock lock(*this);
  const auto idle = std::ranges::find(caches_, false, &ThreadCache::has_thread);
  ThreadCache& cache = idle != caches_.end() ? *idle : caches_.emplace_back();
  ThreadCaches::add(*this, cache);
  cache.has_thread = true;
  ++threads_;
  return cache;
}

void GrowingHeap::leave_cache(ThreadCache& cache) {
  const Lock lock(*this);
  cache.bias.close_unattended();
  cache.has_thread = false;
  --threads_;
  if (!evacuated_) close(cache);
}

void GrowingHeap::close(ThreadCache& cache) {
  if (latest.heap_id == id_ && latest.cache == &cache) cache.bias.close_unattended();
  if (!cache.bias.close()) return cache.bias.open();  // Its inbox waits for its own thread.
  cache.empty_inbox();
  shed(cache);
}

void GrowingHeap::shed(ThreadCache& cache) {
  cache.shed().clear_and_dispose([&](Slab* slab) {
    slab->owner.set(nullptr);
    free_space_.put(slab->start, kSlab);
  });
}

void GrowingHeap::trim() {
  const Lock lock(*this, /*keep_nothing=*/true);
  if (evacuated_) return;
  for (ThreadCache& cache : caches_) close(cache);
}

void GrowingHeap::evacuate() noexcept {
  const std::lock_guard lock(mutex_);
  if (std::exchange(evacuated_, true)) return;
  // A last call that overlaps this only gets zeroes, as the blocks that were handed out before do.
  for (ThreadCache& cache : caches_) (void)cache.bias.close();
  free_space_.hide();
}

}  // namespace spillway::heap
