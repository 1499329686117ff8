#include "shm/client/tasks/task_state.hpp"

#include <fmt/format.h>

#include "shm/client/session/access.hpp"
#include "shm/client/session/admission.hpp"
#include "shm/client/session/explanations.hpp"
#include "shm/store/blocks/blocks.hpp"
#include "shm/store/tasks/tasks.hpp"

namespace spillway::detail {
namespace {

Status ensure_row_for_page(SessionLock& locked) {
  while (!store::has_free_row(locked, segment::Table::kBlocks)) {
    if (Status room = make_room_in_table(locked, segment::Table::kBlocks, {}); !room) return room;
  }
  return {};
}

Status no_range_for_page(SessionLock& locked, Pool pool, std::uint64_t charge,
                         std::uint64_t reserved) {
  return {Code::kNoMemory, "no room for a page of " + format_size(charge) + ": " +
                               explain_fragmentation(locked, pool, reserved)};
}

}  // namespace

Status TaskState::usable() const {
  if (session_->inherited()) return Session::inherited_handle();
  return ended_ ? spent_handle("task") : Status();
}

Status TaskState::lock(SessionLock& locked) const {
  if (Status status = locked.lock(); !status) return status;
  return usable();
}

std::string TaskState::explain_short_grant(Pool pool) const {
  return explain_to_task(session_->segment, id_, pool) +
         "; free or spill something, or ask for less";
}

Status TaskState::release(std::uint64_t size, Pool pool) {
  SessionLock locked(*session_);
  Status status = lock(locked);
  if (status) store::release_execution(locked, id_, pool, size);
  return status;
}

std::uint64_t TaskState::held(Pool pool) const {
  return live() ? store::share_of(session_->segment, id_, pool).held.get() : 0;
}

Result<std::uint64_t> TaskState::end() {
  if (inherited()) return Session::inherited_handle();
  const std::lock_guard no_answer(answering_);
  heaps.evacuate();
  SessionLock locked(*session_);
  if (Status status = lock(locked); !status) return status;
  {
    const std::lock_guard guard(mutex_);
    ended_ = true;
  }
  const std::uint64_t freed = store::share_of(locked.segment, id_, Pool::kOnHeap).charged() +
                              store::share_of(locked.segment, id_, Pool::kOffHeap).charged();
  while (!store::end_task(locked, id_)) {
    if (locked.pace(store::Lock::kWorkPerLockHold)) continue;
    store::abandon_task(locked.segment, id_);
    break;
  }
  return freed;
}

Result<Page> TaskState::allocate(std::uint64_t size, Pool pool, const Reserve& reserve,
                                 std::shared_ptr<ConsumerState> consumer) {
  if (size > alloc::kMaxSize) {
    return Status(Code::kInvalidArgument,
                  "a page may have at most " + format_size(alloc::kMaxSize));
  }
  const std::uint64_t charge = alloc::charge_for(size);
  PageRequest request{charge};
  const Result<std::uint64_t> granted = reserve(request);
  if (!granted) return granted.status();
  if (*granted < charge && request.obstructed) {
    release_soon(*granted, pool);
    SessionLock locked(*session_);
    if (Status status = locked.lock(); !status) return status;
    return no_range_for_page(locked, pool, charge, 0);
  }
  if (*granted < charge) {
    const alloc::Ledger& ledger = session_->segment.pool(pool).ledger;
    Status refusal(
        Code::kNoMemory,
        fmt::format(
            "no room for a page of {}: this task, one of {} in the {} pool of {}, was granted {} "
            "on top of the {} it holds; {}",
            format_size(size), ledger.active_tasks.get(), pool_name(pool),
            format_size(ledger.unified), format_size(*granted),
            format_size(held(pool) - std::min(held(pool), *granted)), explain_short_grant(pool)));
    release_soon(*granted, pool);
    return refusal;
  }

  const Result<Id> page = place_page(charge, pool);
  if (!page) return page.status();
  if (consumer) consumer->paged += charge;
  const std::span bytes(session_->segment.writable(session_->segment.keys[*page].extent.start),
                        size);
  using State = Access::StateOf<Page>::Type;
  return Access::make<Page>(std::unique_ptr<State>(
      new State{shared_from_this(), std::move(consumer), *page, pool, bytes}));
}

// Gives the reservation back if it fails.
Result<Id> TaskState::place_page(std::uint64_t charge, Pool pool) {
  SessionLock locked(*session_);
  Status status = locked.lock();
  if (status) status = ensure_row_for_page(locked);
  if (status) status = usable();
  const auto& share = store::share_of(locked.segment, id_, pool);
  if (status && share.held - share.paged < charge) {
    return Status(Code::kInvalidArgument,
                  "another thread released the memory that this page had reserved");
  }
  if (!status) {
    if (locked.held()) locked.release();
    release_soon(charge, pool);
    return status;
  }

  const Id page = store::open_page(locked, id_, pool, charge);
  status = await_placement(locked, page, &ended_);
  if (status) status = usable();
  if (status && locked.entry(page).place() == segment::Place::kResident) return page;
  if (status) status = no_range_for_page(locked, pool, charge, charge);
  if (locked.held()) locked.release();
  free_page_soon(page);
  return status;
}

template <typename Now, typename Flag>
void TaskState::soon(Now now, Flag flag) {
  if (!live()) return;
  store::Lock locked(session_->segment, session_->tenure());
  const bool acquired = locked.try_acquire();
  const std::lock_guard guard(mutex_);
  if (ended_) return;
  if (acquired) return now(locked);
  flag();
}

void TaskState::release_soon(std::uint64_t size, Pool pool) {
  soon([&](store::Locked& locked) { store::release_execution(locked, id_, pool, size); },
       [&] {
         store::share_of(session_->segment, id_, pool).release_asked += size;
         store::request_cleanup(session_->segment);
       });
}

void TaskState::free_page_soon(Id page) {
  soon([&](store::Locked& locked) { store::free_page(locked, page); },
       [&] { store::abandon(session_->segment, page); });
}

void TaskState::end_soon() {
  if (!live()) return;
  const std::lock_guard no_answer(answering_);
  heaps.evacuate();
  soon(
      [&](store::Locked& locked) {
        ended_ = true;
        if (!store::end_task(locked, id_)) store::abandon_task(locked.segment, id_);
      },
      [&] {
        ended_ = true;
        store::abandon_task(session_->segment, id_);
      });
}

void TaskState::add_consumer(const std::shared_ptr<ConsumerState>& consumer) {
  const std::lock_guard guard(mutex_);
  std::erase_if(consumers_, [](const auto& weak) { return weak.expired(); });
  consumers_.push_back(consumer);
}

std::vector<std::shared_ptr<ConsumerState>> TaskState::consumers() {
  const std::lock_guard guard(mutex_);
  std::vector<std::shared_ptr<ConsumerState>> living;
  for (const auto& weak : consumers_) {
    if (auto consumer = weak.lock()) living.push_back(std::move(consumer));
  }
  return living;
}

}  // namespace spillway::detail
