#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "shm/client/tasks/attached_heap.hpp"
#include "spillway/task.hpp"

namespace spillway::detail {

// All that libspillway_heap needs of a task beyond the public calls. It is exported for that
// library alone, and stays valid when the Task or Consumer is moved or destroyed.
class SPILLWAY_API PageSource {
 public:
  // How far a request goes to get its memory. Each includes those before it.
  enum class Effort : std::uint8_t { kEvict, kWait, kSpill };

  static Result<PageSource> open(Task& task, const ExecutionOptions& options);
  static Result<PageSource> open(Consumer& consumer);

  // For a heap that takes its pages from here.
  void admit(const std::shared_ptr<AttachedHeap>& heap) const;
  // For one that only needs to know of the task's end.
  void watch(const std::shared_ptr<AttachedHeap>& heap) const;

  // Pages that together have `size` bytes in whole, aligned units: one page if the pool has such a
  // range, and else smaller ones. All of it, or kNoMemory.
  Result<std::vector<Page>> take(std::uint64_t size, std::uint64_t unit, Effort effort) const;

  // For reports, when the heap gives up on an allocation. Returns the message.
  std::string counted(const Status& failure) const;

  std::uint64_t pool_size() const;
  // How long a request may wait.
  Timeout wait_limit() const;

 private:
  PageSource(std::shared_ptr<ConsumerState> payer, AttachedHeaps::Kind kind);

  std::shared_ptr<ConsumerState> payer_;
  AttachedHeaps::Kind kind_;
};

}  // namespace spillway::detail
