#include "spillway/task.hpp"

#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/client/tasks/task_state.hpp"
#include "shm/store/tasks/tasks.hpp"
#include "spillway/client.hpp"

namespace spillway {
namespace {

// What the task's heaps keep for reuse must not make a grant short.
Result<std::uint64_t> reserve_trimming_heaps(detail::TaskState& task, std::uint64_t size,
                                             const ExecutionOptions& options,
                                             detail::PageRequest* page) {
  Result<std::uint64_t> granted = task.reserve_up_to(size, options, page);
  if (!granted || *granted == size || !task.trim_heaps()) return granted;
  Result<std::uint64_t> more = task.reserve_up_to(size - *granted, options, page);
  if (more) return *granted + *more;
  task.release_soon(*granted, task.pool_for(options.pool));
  return more;
}

}  // namespace

Result<Task> Client::start_task() const {
  const auto session = attachment_->session();
  if (!session) return session.status();
  detail::SessionLock locked(**session);
  if (Status status = locked.lock(); !status)
    return detail::counted(locked, detail::Operation::kTask, std::move(status));
  const Result<alloc::Id> id = store::start_task(locked, (*session)->wait_limit());
  if (!id) return detail::counted(locked, detail::Operation::kTask, id.status());
  return detail::Access::make<Task>(std::make_shared<detail::TaskState>(**session, *id));
}

Task::Task(std::shared_ptr<detail::TaskState> state) : state_(std::move(state)) {}
Task::Task(Task&& other) noexcept = default;

Task& Task::operator=(Task&& other) noexcept {
  const Task replaced(std::exchange(state_, std::move(other.state_)));
  return *this;
}

Task::~Task() {
  if (state_) state_->end_soon();
}

Result<std::uint64_t> Task::reserve_up_to(std::uint64_t size, const ExecutionOptions& options) {
  return state_ ? state_->counted(reserve_trimming_heaps(*state_, size, options, nullptr))
                : detail::spent_handle("task");
}

Status Task::release(std::uint64_t size, std::optional<Pool> pool) {
  return state_ ? state_->counted(state_->release(size, state_->pool_for(pool)))
                : detail::spent_handle("task");
}

Result<std::uint64_t> Task::share(std::optional<Pool> pool) const {
  return state_ ? state_->counted(state_->share_in(state_->pool_for(pool)))
                : detail::spent_handle("task");
}

Status Task::require(std::uint64_t minimum, const ExecutionOptions& options) {
  return state_ ? state_->counted(state_->require(minimum, options)) : detail::spent_handle("task");
}

Result<Page> Task::allocate(std::uint64_t size, const ExecutionOptions& options) {
  if (!state_) return detail::spent_handle("task");
  const auto reserve = [&](detail::PageRequest& page) {
    return reserve_trimming_heaps(*state_, page.charge, options, &page);
  };
  return state_->counted(state_->allocate(size, state_->pool_for(options.pool), reserve, nullptr));
}

Result<Consumer> Task::add_consumer(SpillCallback spill, const ExecutionOptions& options) {
  if (Status status = state_ ? state_->usable() : detail::spent_handle("task"); !status)
    return status;
  if (!spill) return Status(Code::kInvalidArgument, "a consumer needs a spill callback");
  auto consumer = std::make_shared<detail::ConsumerState>();
  consumer->task = state_;
  consumer->options = {state_->pool_for(options.pool), options.wait};
  consumer->spill = std::move(spill);
  state_->add_consumer(consumer);
  return detail::Access::make<Consumer>(std::move(consumer));
}

std::uint64_t Task::held(std::optional<Pool> pool) const {
  return state_ ? state_->held(state_->pool_for(pool)) : 0;
}

Result<std::uint64_t> Task::end() {
  return state_ ? state_->counted(state_->end()) : detail::spent_handle("task");
}

}  // namespace spillway
