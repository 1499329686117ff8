#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "spillway/status.hpp"

namespace spillway::iouring {

// The I/O seam: preadv and pwritev, asynchronously. One thread calls it. A device never retries:
// short transfers and every errno go to the caller, in any order.
class Device {
 public:
  // The caller never has more requests outstanding.
  static constexpr std::uint32_t kMaxRequests = 96;

  enum class Op : std::uint8_t { kRead, kWrite };

  struct Request {
    std::uint32_t tag = 0;  // Below kMaxRequests, and unique among those outstanding.
    Op op = Op::kRead;
    int fd = -1;
    std::uint64_t offset = 0;
    std::span<const iovec> buffers;  // The list and its memory stay valid until the completion.
  };

  struct Completion {
    std::uint32_t tag = 0;
    std::int64_t result = 0;  // Bytes transferred, or minus errno.
  };

  // Waits until no request can touch memory or a file any more.
  virtual ~Device() = default;

  virtual void submit(std::span<const Request> batch) = 0;
  // Appends what has finished, without waiting.
  virtual void reap(std::vector<Completion>& finished) = 0;
  // A non-blocking eventfd, signalled when reap() is due. The caller resets it before reaping,
  // and anyone may signal it.
  virtual int event_fd() const = 0;
  // Static text.
  virtual std::string_view name() const = 0;
  // From any thread: replaces one of the fences that a ring was made with.
  virtual void replace_fence(std::size_t /*index*/, int /*fd*/) {}
};

using Warn = std::function<void(std::string_view)>;

// The ring keeps `fences`, of which some may be -1, open until its last request has ended, even if
// this process is killed.
Result<std::unique_ptr<Device>> make_uring_device(std::span<const int> fences);
// It signals `event_fd`, if one is given, in place of one of its own.
Result<std::unique_ptr<Device>> make_thread_device(int event_fd = -1);
// A ring cancels the requests for which the kernel may not start a worker, as at `ulimit -u`. This
// one has a thread ready to do them instead.
Result<std::unique_ptr<Device>> with_standby_thread(std::unique_ptr<Device> ring, Warn warn);

}  // namespace spillway::iouring
