#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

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
// destroyed or its task ends, whichever comes first. For one thread at a time.
class SPILLWAY_API Page {
 public:
  Page();
  Page(Page&& other) noexcept;
  Page& operator=(Page&& other) noexcept;
  ~Page();

  // Not zeroed. Aligned to 64 bytes, and to 4 KiB from 64 KiB up. Empty once the task has ended.
  std::span<std::byte> bytes() const;

  // Makes the first `size` bytes, by default all, a sealed block where they lie, and gives back the
  // rest. It is one step: a kill leaves the whole block or none. The task holds the page no more,
  // and the page is empty; do not use its old address, as the block may move or be evicted.
  // The level is by default MEMORY_AND_DISK_SER or OFF_HEAP to suit. At DISK_ONLY the call returns
  // once the bytes are written, and evicts nothing. A page within its task's minimum leaves that
  // whole, so its block needs room as a put's does. Fails as a put does, and with kInvalidArgument
  // for a level of the other pool. A failure leaves the page as it was.
  Status seal_as(std::string_view name, const PutOptions& options = {},
                 std::optional<std::uint64_t> size = {});

 private:
  friend struct detail::Access;
  struct State;
  explicit Page(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Asked to free about `wanted` bytes, by destroying or sealing its consumer's pages or calling
// release(). It runs on the thread whose request fell short, with no lock held, and never twice at
// once. An error fails that request. See also Consumer::spill_for_other_tasks().
using SpillCallback = std::function<Status(std::uint64_t wanted)>;

// A part of a task that can give memory back on demand: Spark's MemoryConsumer. When a request of
// one falls short, the task's consumers in that pool are asked to spill, the requester last.
// Destroying a consumer waits for a callback under way on another thread, and releases what it
// reserved; its pages stay with the task.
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

  // From now on, while another task in any process waits for its share and this task holds more
  // than its own, this consumer is asked to spill the excess. That call comes at any time, on a
  // thread that the library starts for the task, so guard with a mutex what the callback touches.
  // Do not hold that mutex while you request memory, destroy a consumer or end the task: each may
  // wait for the call. An error or exception from it is only warned of. A forked child is never
  // asked. Fails with kIo if no thread can be started.
  Status spill_for_other_tasks();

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

  // What it may hold in all as things stand, to plan by: 1/N, counting itself, or its minimum if
  // that is more. It changes as tasks and blocks come and go, and others may still hold it.
  Result<std::uint64_t> share(std::optional<Pool> pool = {}) const;
  // Waits until `minimum` bytes, which may be more than its share, are set aside for this task.
  // Until it requires another amount, its requests up to that total never wait or fall short, and
  // what it frees of that stays its own. A large page still needs a clear range, where a growing
  // heap does not. Lowering a minimum never waits for other tasks.
  // Fails with kTimedOut; at once with kNoMemory if even a task alone could not have that much;
  // and with kNoMemory if this task has memory that others wait for in turn. Then free all,
  // require 0, and ask again. A failure leaves the minimum as it was.
  Status require(std::uint64_t minimum, const ExecutionOptions& options = {});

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
