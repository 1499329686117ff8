#include "shm/client/tasks/page_source.hpp"

#include <fmt/format.h>

#include "shm/client/session/access.hpp"
#include "shm/client/session/explanations.hpp"
#include "shm/client/tasks/task_state.hpp"

namespace spillway::detail {
namespace {

using Effort = PageSource::Effort;

// The smallest page that is aligned to kPageAlignment.
constexpr std::uint64_t kSmallestPiece = 64 * kKiB;
constexpr std::uint64_t kPageAlignment = 4 * kKiB;

// Execution memory that is granted, and not yet in a page.
class Reservation {
 public:
  Reservation(ConsumerState& payer, Effort effort) : payer_(payer), effort_(effort) {}
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() {
    if (bytes_ != 0) payer_.task->release_soon(bytes_, *payer_.options.pool);
  }

  Status raise_to(std::uint64_t size) {
    if (bytes_ >= size) return {};
    ExecutionOptions options = payer_.options;
    if (effort_ == Effort::kEvict) options.wait = Timeout::zero();
    const Result<std::uint64_t> granted = effort_ == Effort::kSpill
                                              ? reserve_for(payer_, size - bytes_, nullptr)
                                              : payer_.task->reserve_up_to(size - bytes_, options);
    if (!granted) return granted.status();
    bytes_ += *granted;
    if (bytes_ == size) return {};
    const std::uint64_t held = payer_.task->held(*payer_.options.pool);
    return {Code::kNoMemory,
            fmt::format("it needs {} more of the {} pool, and its task was granted {} on top of "
                        "the {} it holds; {}",
                        format_size(size), pool_name(*payer_.options.pool), format_size(bytes_),
                        format_size(held - std::min(held, bytes_)),
                        payer_.task->explain_short_grant(*payer_.options.pool))};
  }
  std::uint64_t spend(std::uint64_t size) {
    bytes_ -= size;
    return size;
  }

 private:
  ConsumerState& payer_;
  Effort effort_;
  std::uint64_t bytes_ = 0;
};

}  // namespace

PageSource::PageSource(std::shared_ptr<ConsumerState> payer, AttachedHeaps::Kind kind)
    : payer_(std::move(payer)), kind_(kind) {}

std::uint64_t PageSource::pool_size() const {
  return payer_->task->session().segment.pool(*payer_->options.pool).ledger.unified;
}

Result<PageSource> PageSource::open(Task& task, const ExecutionOptions& options) {
  const auto& state = Access::state_of(task);
  if (Status status = state ? state->usable() : spent_handle("task"); !status) return status;
  // The task does not list it, for it has nothing of its own to spill.
  auto payer = std::make_shared<ConsumerState>();
  payer->task = state;
  payer->options = {state->pool_for(options.pool), options.wait};
  return PageSource(std::move(payer), AttachedHeaps::Kind::kShared);
}

Result<PageSource> PageSource::open(Consumer& consumer) {
  const auto& state = Access::state_of(consumer);
  if (Status status = state ? state->task->usable() : spent_handle("consumer"); !status)
    return status;
  return PageSource(state, AttachedHeaps::Kind::kOfConsumer);
}

void PageSource::admit(const std::shared_ptr<AttachedHeap>& heap) const {
  payer_->task->heaps.add(heap, kind_);
}

void PageSource::watch(const std::shared_ptr<AttachedHeap>& heap) const {
  payer_->task->heaps.add(heap, AttachedHeaps::Kind::kFixed);
}

std::string PageSource::counted(const Status& failure) const {
  // A table cannot spill in the middle of its own insertion, so a refusal is its cue to do so next.
  if (failure.code() == Code::kNoMemory && !payer_->task->consumers().empty())
    return failure.message();
  count_failure(payer_->task->session(), Operation::kTask,
                {failure.code(), "a task heap cannot grow: " + failure.message()});
  return failure.message();
}

Timeout PageSource::wait_limit() const {
  // The thread that it would wait for may be waiting for its answer.
  if (payer_->task->is_listener_thread()) return Timeout::zero();
  const Timeout wait = payer_->options.wait.value_or(payer_->task->session().options.timeout);
  return std::clamp<Timeout>(wait, kDefaultTimeout, std::chrono::hours(24));
}

Result<std::vector<Page>> PageSource::take(std::uint64_t size, std::uint64_t unit,
                                           Effort effort) const {
  const std::uint64_t padding = unit - kPageAlignment;
  Reservation reservation(*payer_, effort);
  std::vector<Page> pages;
  for (std::uint64_t missing = size, limit = size; missing != 0;) {
    const std::uint64_t piece = std::max(std::min(missing, limit), kSmallestPiece);
    // All that is missing, so that nothing is placed for a request that must fail.
    if (Status status = reservation.raise_to(std::max(missing, piece) + padding); !status)
      return status;
    const auto reserve = [&](PageRequest& request) -> Result<std::uint64_t> {
      return reservation.spend(request.charge);
    };
    auto page = payer_->task->allocate(piece + padding, *payer_->options.pool, reserve, payer_);
    if (page) {
      pages.push_back(*std::move(page));
      missing -= std::min(missing, piece);
    } else if (page.code() == Code::kNoMemory && piece > kSmallestPiece) {
      limit = piece / 2 / kSmallestPiece * kSmallestPiece;
    } else {
      return page.status();
    }
  }
  return pages;
}

}  // namespace spillway::detail
