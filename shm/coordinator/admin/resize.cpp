// The asking side of a resize.

#include <fmt/format.h>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/coordinator/admin/checker_slot.hpp"
#include "shm/segment/layout/words.hpp"
#include "shm/segment/memory/backing.hpp"
#include "shm/store/disk/progress.hpp"
#include "shm/store/persist/read_only.hpp"
#include "shm/store/sizing/balloons.hpp"
#include "shm/store/sizing/pool_size.hpp"
#include "shm/store/statistics/holders.hpp"

namespace spillway::coordinator {
namespace {

Result<store::ResizeRequest> request_for(const segment::Segment& segment,
                                         const ResizeOptions& options) {
  constexpr std::uint64_t kUnchanged = segment::Resizing::kUnchanged;
  const auto invalid = [](const std::string& message) {
    return Status(Code::kInvalidArgument, message);
  };
  if (options.memory && (options.on_heap || options.off_heap))
    return invalid("--memory cannot be combined with --on-heap or --off-heap; leave one out");
  if (!options.memory && !options.on_heap && !options.off_heap && !options.spill_limit &&
      !options.evict_when_full)
    return invalid(
        "nothing to change; give --memory, --on-heap, --off-heap, --spill-limit or --when-full");
  if (segment.shape.read_only != 0 && (options.spill_limit || options.evict_when_full))
    return store::refuse_as_read_only(segment, "change what the disk may hold");

  const alloc::CarveUp& first = segment.shape.sizes;
  store::ResizeRequest request{
      {options.on_heap.value_or(kUnchanged), options.off_heap.value_or(kUnchanged)},
      options.spill_limit.value_or(kUnchanged),
      options.evict_when_full ? std::uint64_t{*options.evict_when_full} : kUnchanged};
  std::uint64_t& usual = request.pools[static_cast<std::size_t>(segment.shape.default_pool())];
  if (options.memory) {
    // A second pool keeps a size that it was given. Without one it would undo the limit.
    for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
      std::uint64_t& size = request.pools[static_cast<std::size_t>(pool)];
      if (store::is_self_sizing(segment, pool)) size = 0;
      if (*options.memory == alloc::kSelfSizing) size = alloc::kSelfSizing;
    }
    usual = *options.memory;
  }
  for (const std::uint64_t size : request.pools) {
    if (size > alloc::kMaxSize && size < alloc::kSelfSizing)
      return invalid("a memory size may be at most " + format_size(alloc::kMaxSize));
  }
  if (options.on_heap > 0U && options.on_heap != alloc::kSelfSizing) {
    const Result<alloc::CarveUp> sizes = alloc::carve_up(
        {*options.on_heap, 0, first.reserved, first.fraction, first.storage_fraction});
    if (!sizes) return sizes.status();
    request.pools[0] = sizes->pool(Pool::kOnHeap).unified;
  }
  if (usual == 0)
    return invalid("the pool that blocks go to by default cannot be empty; give it a size above 0");
  return request;
}

// The timeout counts from the last sign of progress.
Status await_coordinator(const segment::Segment& segment, Timeout timeout,
                         const std::function<bool()>& ready) {
  const auto progress = [&] {
    const segment::Control& control = segment.control;
    return std::array<std::uint64_t, 4>{control.progress.compaction, control.progress.oldest_write,
                                        control.pools[0].ledger.unified,
                                        control.pools[1].ledger.unified};
  };
  segment::Deadline deadline({timeout});
  for (auto seen = progress(); !segment.control.job_done.wait_until(
           segment::Clock::now() + deadline.next_slice(), ready);) {
    if (segment.stopped()) return segment::store_stopped(segment.file.name());
    if (std::exchange(seen, progress()) != progress()) deadline.restart();
    if (deadline.passed()) {
      const Status late = deadline.timed_out(store::describe_coordinator(segment, "the resize"));
      return {late.code(), late.message() + ". The resize goes on once it can"};
    }
    segment.preamble.doorbell.wake_all();
  }
  return {};
}

Status require_shrunk(const segment::Segment& segment, Pool pool) {
  const segment::PoolControl& metadata = segment.pool(pool);
  const std::uint64_t given = metadata.given;
  const std::uint64_t unified = metadata.ledger.unified;
  const std::uint64_t backed = store::backed_bytes(segment, pool);
  // Memory goes back in whole huge pages, and a hole may begin and end inside one.
  if (given == alloc::kSelfSizing ||
      (unified == given && backed < alloc::arena_for(given) + 4 * segment::kHugePageSize))
    return {};
  const std::string holder =
      store::survey_holders(segment, {.pool = pool, .immovable = unified == given}).largest;
  const segment::DiskStatistics& disk = segment.control.statistics.disk;
  const bool lacks_disk = unified != given && metadata.cached.evictable_bytes() != 0 &&
                          disk.last_write_code != Code::kOk;
  std::string cause = "views, holds, open writers and tasks are in the way" + holder;
  if (lacks_disk)
    cause = "blocks cannot be spilled: " + segment::load_text(disk.last_error) + holder;
  return {
      lacks_disk ? Code::kNoSpace : Code::kNoMemory,
      fmt::format(
          "the {} pool is to have {}, and still {} {}, as {}. It shrinks further as soon as it can",
          pool == Pool::kOnHeap ? "on-heap" : "off-heap", format_size(given),
          unified == given ? "takes" : "has", format_size(unified == given ? backed : unified),
          cause)};
}

Result<std::uint64_t> ask(const segment::Segment& segment, const store::ResizeRequest& request,
                          Timeout timeout) {
  const auto slot_lock = take_checker_slot(segment, timeout);
  if (!slot_lock) return slot_lock.status();
  store::Lock lock(segment, slot_lock->tenure());
  if (Status acquired = lock.acquire({timeout}); !acquired) return acquired;
  const std::uint64_t number = store::ask_to_resize(lock, request);
  lock.release();
  const segment::Resizing& resizing = segment.control.resizing;
  while (resizing.answered != number ||
         !lock.held()) {  // What was seen without the lock may be rolled back.
    if (lock.held()) lock.release();
    Status status =
        await_coordinator(segment, timeout, [&] { return resizing.answered == number; });
    if (status) status = lock.acquire({timeout});
    if (!status) return status;
  }
  if (resizing.outcome == Code::kOk) return number;
  return Status(resizing.outcome, segment::load_text(resizing.refusal) + ". Nothing has changed");
}

}  // namespace

Status resize_store(std::string_view store, const ResizeOptions& options) {
  const auto opened = segment::Segment::open(store);
  if (!opened) return opened.status();
  const segment::Segment& segment = **opened;
  const Result<store::ResizeRequest> request = request_for(segment, options);
  if (!request) return request.status();
  if (!segment.file.is_locked(segment::kCoordinatorSlot))
    return {Code::kNoStore, "a resize needs " + store::describe_coordinator(segment, "it")};
  const Result<std::uint64_t> number = ask(segment, *request, options.timeout);
  if (!number) return number.status();
  const segment::Control& control = segment.control;
  const auto has_limit = [&] {
    const segment::DiskStatistics& disk = control.statistics.disk;
    return options.spill_limit.value_or(0) == 0 || disk.limit_bytes == disk.given_limit ||
           disk.given_limit == 0;
  };
  Status status = await_coordinator(segment, options.timeout, [&] {
    return control.resizing.finished >= *number && has_limit();
  });
  for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
    if (status && request->pools[static_cast<std::size_t>(pool)] != segment::Resizing::kUnchanged)
      status = require_shrunk(segment, pool);
  }
  return status;
}

}  // namespace spillway::coordinator
