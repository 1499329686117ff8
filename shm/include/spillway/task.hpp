#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "spillway/export.hpp"
#include "spillway/options.hpp"
#include "spillway/status.hpp"

namespace spillway {

namespace detail {
struct Access;
class TaskState;
struct ConsumerState;
}  // namespace detail

// Execution memory inside the segment, at a fixed address. It is given back when the page is
// destroyed or its task ends, whichever comes first.
class SPILLWAY_API Page {
 public:
  Page();
  Page(Page&& other) noexcept;
  Page& operator=(Page&& other) noexcept;
  ~Page();

  // Not zeroed. Aligned to 64 bytes, and to 4 KiB from 64 KiB up. Empty once the task has ended.
  std::span<std::byte> bytes() const;

 private:
  friend struct detail::Access;
  struct State;
  explicit Page(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Asked to free about `wanted` bytes, by destroying its consumer's pages or calling release().
// It runs on the thread whose request fell short, with no lock held. An error fails that request.
using SpillCallback = std::function<Status(std::uint64_t wanted)>;

// A part of a task that can give memory back on demand: Spark's MemoryConsumer. When a request of
// one falls short, the task's consumers in that pool are asked to spill, the requester last.
// Destroying a consumer releases what it reserved; its pages stay with the task.
class SPILLWAY_API Consumer {
 public:
  Consumer(Consumer&& other) noexcept;
  Consumer& operator=(Consumer&& other) noexcept;
  ~Consumer();

  // As on Task, with spilling.
  Result<std::uint64_t> reserve_up_to(std::uint64_t size);
  Status release(std::uint64_t size);
  Result<Page> allocate(std::uint64_t size);
  std::uint64_t held() const;

 private:
  friend struct detail::Access;
  explicit Consumer(std::shared_ptr<detail::ConsumerState> state);

  std::shared_ptr<detail::ConsumerState> state_;
};

// A share of execution memory under Spark's rules: of N active tasks each may hold up to 1/N, and
// waits for at least 1/2N. All that it holds returns when it ends or its process dies.
// Thread-safe.
class SPILLWAY_API Task {
 public:
  Task(Task&& other) noexcept;
  Task& operator=(Task&& other) noexcept;
  ~Task();

  // Charges up to `size` bytes for memory that the caller keeps elsewhere, and returns how many,
  // possibly 0. May evict blocks. Fails with kTimedOut, taking nothing, if the wait runs out.
  Result<std::uint64_t> reserve_up_to(std::uint64_t size, const ExecutionOptions& options = {});
  // Gives back `size` reserved bytes, or all of them if there are fewer. Pages are not affected.
  Status release(std::uint64_t size, std::optional<Pool> pool = {});
  // All of `size` bytes, or kNoMemory. Charged at the size rounded up to the page's alignment.
  Result<Page> allocate(std::uint64_t size, const ExecutionOptions& options = {});
  Result<Consumer> add_consumer(SpillCallback spill, const ExecutionOptions& options = {});

  // Reserved bytes and pages together.
  std::uint64_t held(std::optional<Pool> pool = {}) const;
  // Frees everything in both pools and returns how much that was. The destructor does it too.
  Result<std::uint64_t> end();

 private:
  friend struct detail::Access;
  explicit Task(std::shared_ptr<detail::TaskState> state);

  std::shared_ptr<detail::TaskState> state_;
};

}  // namespace spillway
