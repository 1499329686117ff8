#pragma once

#include <linux/aio_abi.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "iouring/read/descriptor_cache.hpp"

namespace spillway::iouring {

// A queue of direct reads that are under way together. They land only in memory of its own, so
// one that outlasts its process harms nobody.
//
// It uses Linux's AIO, which for direct reads is as fast as io_uring. Unlike that, it takes no
// descriptor and no library, and Docker allows it.
class DirectReads {
 public:
  // Null if the kernel refuses. The capacity is for the bytes of all the reads in the queue.
  static std::unique_ptr<DirectReads> make(std::size_t capacity);
  DirectReads(const DirectReads&) = delete;
  DirectReads& operator=(const DirectReads&) = delete;
  // Waits for the disk.
  ~DirectReads();

  // Whether it can take enough reads to be worth a system call.
  bool wants_more() const { return reads_.size() + kSubmittedTogether <= kDepth; }
  bool empty() const { return reads_.empty(); }
  bool has_room(std::size_t size) const { return find_room(size).has_value(); }
  // Takes whole pages of a file that is open for direct I/O, if it has room for them.
  void push(SharedFile file, std::uint64_t offset, std::size_t size);
  // Starts what has been pushed, and lets go of its files.
  void submit();
  // Both wait for the oldest read. Its bytes are few or none if it failed or the file ended.
  std::span<const std::byte> front();
  void pop();

 private:
  static constexpr std::size_t kDepth = 128;
  static constexpr std::size_t kSubmittedTogether = 16;

  struct Read {
    std::size_t start = 0;  // In `memory_`.
    std::size_t size = 0;
    std::optional<std::size_t> received = {};
  };

  DirectReads(aio_context_t context, std::span<std::byte> memory)
      : context_(context), memory_(memory) {}
  std::optional<std::size_t> find_room(std::size_t size) const;
  void await_some();

  aio_context_t context_;  // 0 once it has failed.
  const std::span<std::byte> memory_;
  std::deque<Read> reads_;
  std::uint64_t popped_ = 0;  // A request's tag is its place in the queue plus this.
  std::vector<iocb> unsubmitted_;
  std::vector<SharedFile> their_files_;
};

// Waits for at least one event. It is the seam at which tests inject faults.
long await_events(aio_context_t context, std::span<io_event> events);
inline long (*await_call)(aio_context_t context, std::span<io_event> events) = await_events;

}  // namespace spillway::iouring
