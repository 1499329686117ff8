#include "tests/crash/crash_store.hpp"

#include <unistd.h>

#include <csignal>

#include "shm/store/placement/moves.hpp"
#include "shm/store/transactions/reaper.hpp"
#include "tests/support/tamper.hpp"

namespace spillway::testing {

coordinator::StoreConfig CrashStore::small_and_quick(std::uint64_t pool_size,
                                                     std::uint32_t max_blocks) {
  coordinator::StoreConfig config = plain_pool(pool_size);
  config.max_blocks = max_blocks;
  config.max_workers = 8;
  // A killed ring takes the kernel tens of milliseconds to free. The torture driver kills those.
  config.spill = {.backend = iouring::Backend::kThreads,
                  .mode = iouring::SpillMode::kBuffered,
                  .sub_directories = 1};
  return config;
}

void at_crash_points(std::function<void()> hook) {
  thread_local std::function<void()> current;
  current = std::move(hook);
  alloc::crash_point_hook = nullptr;
  if (!current) return;
  alloc::crash_point_hook = [] {
    const auto self = std::exchange(alloc::crash_point_hook, nullptr);
    current();
    alloc::crash_point_hook = self;
  };
}

void place_in_order(const segment::Segment& segment) {
  Tamper::set(segment.pool(Pool::kOnHeap).arena.zone, 0);
}

void die_at_point(int point) {
  at_crash_points([point]() mutable {
    if (--point == 0) die();
  });
}

void die() {
  ::kill(::getpid(), SIGKILL);
  sleep_until_killed();
}

Status put_sized(const Client& client, const std::string& name, std::uint64_t size,
                 const PutOptions& options) {
  const auto bytes = std::make_unique_for_overwrite<std::byte[]>(size);
  fill_pattern({bytes.get(), size}, size);
  return client.put(name, {bytes.get(), size}, options);
}

std::int64_t verified_size(const Client& client, const std::string& name) {
  const Result<View> view = client.get(name, {.promote = false});
  if (view.code() == Code::kNotFound) return kAbsent;
  EXPECT_TRUE(is_pattern(view->bytes(), view->size())) << "wrong bytes in " << name;
  return static_cast<std::int64_t>(view->size());
}

CrashStore::CrashStore(std::uint64_t pool_size, std::uint32_t max_blocks)
    : TestStore(small_and_quick(pool_size, max_blocks)) {}

void CrashStore::recover_by_hand() const {
  const auto slot_lock = segment::SlotLock::try_take(*segment, segment::kCheckerSlot).value();
  store::Lock locked(*segment, slot_lock->tenure());
  locked.acquire({}).throw_if_error();
  store::complete_move(locked, {}).throw_if_error();
  store::set_reserved_range(locked, Pool::kOnHeap, store::ExtentId::kNone, {});
  locked.release();
  for (alloc::Id slot = segment::kFirstWorkerSlot; slot < segment->control.slot_limit; ++slot) {
    store::reap_if_dead(locked, slot, {}).status().throw_if_error();
  }
}

::testing::AssertionResult CrashStore::empties(const Client& client) const {
  for (const BlockInfo& block : client.list().value()) client.remove(block.name).throw_if_error();
  client.expect_blocks("group", 0).throw_if_error();
  // Sooner than the coordinator would, it closes the stash that those removals may have opened.
  if (segment->control.open_stashes != 0) {
    EXPECT_TRUE(check());
  }
  const segment::Control& control = segment->control;
  const alloc::Ledger& ledger = control.pools[0].ledger;
  const auto empty = [&] {
    return ledger.free() == ledger.unified && ledger.active_tasks == 0 &&
           control.blocks.used == segment::kFirstBlockRow - 1 && control.name_tails.used == 0 &&
           control.groups.used == segment::kUngrouped && control.tasks.used == 0 &&
           control.staging.frames.empty() && control.staging.outgoing_bytes == 0;
  };
  if (eventually(empty, std::chrono::seconds(20))) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "leak: " << to_json(report());
}

}  // namespace spillway::testing
