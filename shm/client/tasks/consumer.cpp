#include <cxxabi.h>

#include <map>

#include "shm/client/session/access.hpp"
#include "shm/client/tasks/task_state.hpp"
#include "spillway/task.hpp"

namespace spillway {
namespace detail {
namespace {

// Spark's ranking, by what each held when spilling began. The requester ranks as holding nothing,
// so it comes only when no other is left.
using Ranking = std::multimap<std::uint64_t, std::shared_ptr<ConsumerState>>;

Ranking rank_consumers(const ConsumerState& requester) {
  // What a consumer keeps in a heap of the task's is not charged to it.
  const std::uint64_t at_least = requester.task->heaps.any_shared() ? 1 : 0;
  Ranking ranking;
  for (auto& consumer : requester.task->consumers()) {
    const std::uint64_t held = std::max(consumer->held(), at_least);
    if (held == 0 || consumer->options.pool != requester.options.pool) continue;
    ranking.emplace(consumer.get() == &requester ? 0 : held, std::move(consumer));
  }
  return ranking;
}

Ranking::iterator choose(Ranking& ranking, std::uint64_t wanted) {
  const auto enough = ranking.lower_bound(wanted);
  return enough != ranking.end() ? enough : std::prev(enough);
}

// Whether it freed anything. One that is spilling already, here or on another thread, is not asked
// again: that would recurse, or could deadlock.
Result<bool> ask_to_spill(ConsumerState& consumer, std::uint64_t wanted) {
  const std::unique_lock guard(consumer.spilling, std::try_to_lock);
  if (!guard || consumer.in_callback || consumer.retired) return false;
  const std::uint64_t before = consumer.held();
  const std::uint64_t task_before = consumer.task->held(*consumer.options.pool);
  struct Busy {
    bool& flag;
    ~Busy() { flag = false; }
  } const busy{consumer.in_callback = true};
  if (Status spilled = consumer.spill(wanted); !spilled) return spilled;
  const bool has_heaps = consumer.task->trim_heaps();
  return consumer.held() < before ||
         (has_heaps && consumer.task->held(*consumer.options.pool) < task_before);
}

// Adds to `granted` as it goes, so that the caller can give that back after a failure.
Status reserve_by_spilling(ConsumerState& requester, std::uint64_t size, PageRequest* page,
                           std::uint64_t& granted) {
  const auto reserve_missing = [&] {
    const Result<std::uint64_t> more =
        requester.task->reserve_up_to(size - granted, requester.options, page);
    if (more) granted += *more;
    return more.status();
  };
  if (Status status = reserve_missing(); !status || granted == size) return status;
  const bool has_heaps = requester.task->trim_heaps();
  if (Status status = has_heaps ? reserve_missing() : Status(); !status) return status;

  for (Ranking ranking = rank_consumers(requester); granted < size && !ranking.empty();) {
    const auto chosen = choose(ranking, size - granted);
    const Result<bool> freed = ask_to_spill(*chosen->second, size - granted);
    if (!freed) return freed.status();
    if (!*freed) ranking.erase(chosen);
    // Other threads' use of a heap can hide what was freed.
    if (Status status = *freed || has_heaps ? reserve_missing() : Status(); !status) return status;
  }
  return {};
}

// There is no request for an exception to fail.
Result<bool> ask_to_spill_catching(ConsumerState& consumer, std::uint64_t wanted) {
  try {
    return ask_to_spill(consumer, wanted);
  } catch (const std::exception& error) {
    return Status(Code::kIo, error.what());
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is exiting, as CPython's do at shutdown.
  } catch (...) {
    return Status(Code::kIo, "its callback threw");
  }
}

}  // namespace

Result<std::uint64_t> reserve_for(ConsumerState& requester, std::uint64_t size, PageRequest* page) {
  struct Grant {  // Given back on an error, and if a callback throws.
    ConsumerState& consumer;
    std::uint64_t bytes = 0;
    ~Grant() {
      if (bytes > 0) consumer.task->release_soon(bytes, *consumer.options.pool);
    }
  } grant{requester};
  // A consumer that was spilling for another task was passed over, so that try does not count.
  constexpr int kMostTries = 3;
  for (int tries = 1;; ++tries) {
    const std::uint32_t edges = requester.task->answer_edges();
    if (Status status = reserve_by_spilling(requester, size, page, grant.bytes); !status)
      return status;
    if (grant.bytes == size || tries == kMostTries) break;
    const Result<bool> overlapped = requester.task->await_answer(edges, requester.options);
    if (!overlapped) return overlapped.status();
    if (!*overlapped) break;
  }
  return std::exchange(grant.bytes, 0);
}

Status spill_excess(TaskState& task, Pool pool) {
  task.trim_heaps();
  const std::uint64_t at_least = task.heaps.any_shared() ? 1 : 0;
  Ranking ranking;
  for (auto& consumer : task.consumers()) {
    const std::uint64_t held = std::max(consumer->held(), at_least);
    if (held != 0 && consumer->spills_for_others && consumer->options.pool == pool)
      ranking.emplace(held, std::move(consumer));
  }
  Status failure;
  for (std::uint64_t excess = 0; !ranking.empty() && (excess = task.excess(pool)) != 0;) {
    const auto chosen = choose(ranking, excess);
    const Result<bool> freed = ask_to_spill_catching(*chosen->second, excess);
    if (!freed) failure = freed.status();
    if (!freed || !*freed || std::max(chosen->second->held(), at_least) == 0) ranking.erase(chosen);
  }
  return failure;
}

}  // namespace detail

Consumer::Consumer(std::shared_ptr<detail::ConsumerState> state) : state_(std::move(state)) {}
Consumer::Consumer(Consumer&& other) noexcept = default;

Consumer& Consumer::operator=(Consumer&& other) noexcept {
  const Consumer replaced(std::exchange(state_, std::move(other.state_)));
  return *this;
}

Consumer::~Consumer() {
  if (!state_ || state_->task->inherited()) return;
  {
    const std::lock_guard guard(state_->spilling);
    state_->retired = true;
  }
  state_->listener.reset();
  const std::uint64_t reserved = state_->reserved.exchange(0);
  if (reserved > 0) state_->task->release_soon(reserved, *state_->options.pool);
}

Result<std::uint64_t> Consumer::reserve_up_to(std::uint64_t size) {
  if (!state_) return detail::spent_handle("consumer");
  Result<std::uint64_t> granted =
      state_->task->counted(detail::reserve_for(*state_, size, nullptr));
  if (granted) state_->reserved += *granted;
  return granted;
}

Status Consumer::release(std::uint64_t size) {
  if (!state_) return detail::spent_handle("consumer");
  std::uint64_t reserved = state_->reserved;
  while (!state_->reserved.compare_exchange_weak(reserved, reserved - std::min(size, reserved))) {
  }
  Status released = state_->task->release(std::min(size, reserved), *state_->options.pool);
  if (!released) state_->reserved += std::min(size, reserved);
  return state_->task->counted(std::move(released));
}

Result<Page> Consumer::allocate(std::uint64_t size) {
  if (!state_) return detail::spent_handle("consumer");
  const auto reserve = [&](detail::PageRequest& page) {
    return detail::reserve_for(*state_, page.charge, &page);
  };
  const auto task = state_->task;  // A spill callback may destroy this consumer.
  return task->counted(task->allocate(size, *state_->options.pool, reserve, state_));
}

Status Consumer::spill_for_other_tasks() {
  return state_ ? state_->task->enlist(*state_) : detail::spent_handle("consumer");
}

std::uint64_t Consumer::held() const { return state_ ? state_->held() : 0; }

}  // namespace spillway
