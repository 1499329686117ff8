#include "shm/heap/growing/growing_heap.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <vector>

namespace spillway::heap {
namespace {

struct LaneInUse {
  std::uint64_t heap_id = 0;
  Lane* lane = nullptr;
};
// Initial-exec, or each use would be a call.
[[gnu::tls_model("initial-exec")]] constinit thread_local LaneInUse latest;

constexpr Stock::Request kSlabRequest{kSlab, kSlab};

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
      for (Lane& lane : heap->lanes_) lane.gate.close_unattended();
      if (!std::exchange(heap->evacuated_, true)) heap->stock_.hide();
    }
    unlock();
  }

  std::mutex mutex_;
  std::vector<GrowingHeap*> heaps_;
};

// The calling thread's lanes. A key's destructor gives them up, since that runs after those of
// thread_local objects, which may still allocate.
class GrowingHeap::ThreadLanes {
 public:
  // Also makes it the latest.
  static Lane* find(std::uint64_t heap_id) {
    if (own_ == nullptr) return nullptr;
    for (const Entry& entry : own_->entries_) {
      if (entry.use.heap_id == heap_id) return (latest = entry.use).lane;
    }
    return nullptr;
  }
  static void add(GrowingHeap& heap, Lane& lane) {
    if (own_ == nullptr) {
      own_ = new ThreadLanes;
      if (const auto& key = exit_key()) ::pthread_setspecific(*key, own_);
    }
    std::erase_if(own_->entries_, [](const Entry& entry) { return entry.heap.expired(); });
    latest = own_->entries_.emplace_back(Entry{{heap.id_, &lane}, heap.weak_from_this()}).use;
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
    LaneInUse use;
    std::weak_ptr<GrowingHeap> heap;
  };

  static void at_exit(void* /*own*/) {
    const std::unique_ptr<ThreadLanes> own(std::exchange(own_, nullptr));
    latest = {};
    for (const Entry& entry : own->entries_) {
      if (const auto heap = entry.heap.lock()) heap->leave_lane(*entry.use.lane);
    }
  }

  [[gnu::tls_model("initial-exec")]] static inline thread_local ThreadLanes* own_ = nullptr;
  std::vector<Entry> entries_;
};

std::shared_ptr<Heap> GrowingHeap::create(detail::PageSource source) {
  auto heap = std::make_shared<GrowingHeap>(std::move(source));
  heap->source_.admit(heap);
  return heap;
}

GrowingHeap::GrowingHeap(detail::PageSource source)
    : id_(next_heap_id()), source_(std::move(source)), stock_(source_.pool_size()) {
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
  Lane* lane = latest.lane;
  if (latest.heap_id != id_ || !lane->gate.enter()) [[unlikely]]
    return allocate_small(bytes, last);
  void* block = lane->take(size_class_for(last));
  if (block == nullptr) [[unlikely]]
    return allocate_from_next_slab(*lane, bytes, last);
  lane->gate.leave();
  return block;
}

// Starts inside the gate.
[[gnu::noinline]] void* GrowingHeap::allocate_from_next_slab(Lane& lane, std::size_t bytes,
                                                             std::size_t last) {
  void* block = lane.take_from_next(size_class_for(last));
  lane.gate.leave();
  return block != nullptr ? block : allocate_or_grow(bytes, {last + 1, 1}, &lane);
}

[[gnu::noinline]] void* GrowingHeap::allocate_small(std::size_t bytes, std::size_t last) {
  Lane& lane = find_lane();
  if (!lane.gate.enter()) return allocate_or_grow(bytes, {last + 1, 1}, &lane);
  void* block = lane.take(size_class_for(last));
  if (block == nullptr) return allocate_from_next_slab(lane, bytes, last);
  lane.gate.leave();
  return block;
}

[[gnu::noinline]] void* GrowingHeap::allocate_or_grow(std::size_t bytes,
                                                      const Stock::Request& request, Lane* lane) {
  if (void* block = try_allocate(bytes, request, lane)) return block;

  const Region::Shape shape = (lane != nullptr ? kSlabRequest : request).shape();
  const auto use = [&](std::vector<Page> pages) {
    auto region = Region::map(std::move(pages), shape);
    if (!region) refuse(bytes, region.message());
    return try_allocate(bytes, request, lane, *std::move(region));
  };
  return grow(bytes, shape.size, use, [&] { return try_allocate(bytes, request, lane); });
}

void* GrowingHeap::allocate_if_room(std::size_t bytes, std::size_t alignment) {
  const std::size_t last = last_byte(bytes, alignment);
  Lane* const lane = last < kLargestInSlab ? &find_lane() : nullptr;
  const Stock::Request request{last + 1, alignment};
  if (void* block = try_allocate(bytes, request, lane)) return block;

  const Region::Shape shape = (lane != nullptr ? kSlabRequest : request).shape();
  auto pages = source_.take(shape.size, system_page(), Effort::kEvict);
  auto region = pages ? Region::map(*std::move(pages), shape) : pages.status();
  return region ? try_allocate(bytes, request, lane, *std::move(region)) : nullptr;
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
    if (!last_try) std::ignore = spilling.try_lock_for(source_.patience());
    // Other lanes may have room, and a spill may have made some without emptying a chunk.
    trim();
    if (void* block = try_without()) return block;
    if (last_try) refuse(bytes, source_.counted(pages.status()));
  }
}

void* GrowingHeap::try_allocate(std::size_t bytes, const Stock::Request& request, Lane* lane,
                                std::unique_ptr<Region> fresh) {
  const Lock lock(*this);
  if (evacuated_) refuse(bytes, kEvacuated);
  if (lane != nullptr) return take_block(*lane, size_class_for(request.size - 1), fresh);
  return fresh ? stock_.take_from_new(std::move(fresh), request) : stock_.take(request);
}

void* GrowingHeap::take_block(Lane& lane, unsigned size_class, std::unique_ptr<Region>& fresh) {
  lane.empty_inbox();
  lane.allow(stock_.slack() / kSlab / threads_);
  if (gates_work_) lane.gate.open();
  if (void* block = lane.take(size_class)) return block;
  if (void* block = lane.take_from_next(size_class)) return block;

  for (Lane& other : lanes_) {
    if (!other.gate.is_open() && &other != &lane && lane.take_over_partial(other, size_class))
      return lane.take_from_next(size_class);
  }
  std::byte* start = stock_.take(kSlabRequest);
  if (start == nullptr && fresh) start = stock_.take_from_new(std::move(fresh), kSlabRequest);
  if (start == nullptr) return nullptr;
  Slab& slab = *new (Slab::of(start)) Slab;
  slab.start = start;
  lane.add_empty(slab);
  return lane.take_from_next(size_class);
}

void GrowingHeap::do_deallocate(void* block, std::size_t bytes, std::size_t alignment) {
  const std::size_t last = last_byte(bytes, alignment);
  if (last >= kLargestInSlab) [[unlikely]]
    return deallocate_locking(block, last);
  if (latest.heap_id != id_) [[unlikely]]
    return deallocate_small(block);
  Lane& lane = *latest.lane;
  if (lane.gate.enter()) [[likely]] {
    if (Slab& slab = *Slab::of(block); slab.owner == &lane) [[likely]] {
      if (Lane::put(slab, block)) [[unlikely]]
        return refile_and_leave(lane, slab);
      return lane.gate.leave();
    }
    lane.gate.leave();
  }
  deallocate_locking(block, last);
}

[[gnu::noinline]] void GrowingHeap::refile_and_leave(Lane& lane, Slab& slab) {
  const bool has_surplus = lane.refile(slab);
  lane.gate.leave();
  if (!has_surplus) return;
  const Lock lock(*this);
  if (evacuated_) return;
  lane.empty_inbox();
  if (lane.is_over_allowance()) shed(lane);
}

[[gnu::noinline]] void GrowingHeap::deallocate_small(void* block) {
  if (ThreadLanes::find(id_) != nullptr) return do_deallocate(block, 1, 1);
  deallocate_locking(block, 0);
}

[[gnu::noinline]] void GrowingHeap::deallocate_locking(void* block, std::size_t last) {
  const Lock lock(*this);
  if (evacuated_) return;
  if (last >= kLargestInSlab || Slab::of(block)->owner == nullptr)
    return stock_.put(static_cast<std::byte*>(block), last + 1);

  Slab& slab = *Slab::of(block);
  Lane& owner = *slab.owner;
  if (owner.gate.is_open()) {
    if (owner.post(slab, block)) close(owner);
    return;
  }
  if (Lane::put(slab, block) && owner.refile(slab)) shed(owner);
  if (gates_work_ && latest.heap_id == id_ && latest.lane == &owner) owner.gate.open();
}

Lane& GrowingHeap::find_lane() {
  if (Lane* lane = ThreadLanes::find(id_)) return *lane;
  const Lock lock(*this);
  const auto idle = std::ranges::find(lanes_, false, &Lane::has_thread);
  Lane& lane = idle != lanes_.end() ? *idle : lanes_.emplace_back();
  ThreadLanes::add(*this, lane);
  lane.has_thread = true;
  ++threads_;
  return lane;
}

void GrowingHeap::leave_lane(Lane& lane) {
  const Lock lock(*this);
  lane.gate.close_unattended();
  lane.has_thread = false;
  --threads_;
  if (!evacuated_) close(lane);
}

void GrowingHeap::close(Lane& lane) {
  if (latest.heap_id == id_ && latest.lane == &lane) lane.gate.close_unattended();
  lane.gate.close();
  lane.empty_inbox();
  shed(lane);
}

void GrowingHeap::shed(Lane& lane) {
  lane.shed().clear_and_dispose([&](Slab* slab) {
    slab->owner.set(nullptr);
    stock_.put(slab->start, kSlab);
  });
}

void GrowingHeap::trim() {
  const Lock lock(*this, /*keep_nothing=*/true);
  if (evacuated_) return;
  for (Lane& lane : lanes_) close(lane);
}

void GrowingHeap::evacuate() noexcept {
  const std::lock_guard lock(mutex_);
  if (std::exchange(evacuated_, true)) return;
  for (Lane& lane : lanes_) lane.gate.close();
  stock_.hide();
}

}  // namespace spillway::heap
