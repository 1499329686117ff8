#pragma once

#include <sys/uio.h>

#include <cerrno>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "spillway/status.hpp"

namespace spillway::iouring {

// The I/O seam: pwritev, asynchronously. One thread calls it. A device never retries:
// short transfers and every errno go to the caller, in any order.
class Device {
 public:
  // The caller never has more requests outstanding.
  static constexpr std::uint32_t kMaxRequests = 16;

  struct Request {
    std::uint32_t tag = 0;  // Below kMaxRequests, and unique among those outstanding.
    int fd = -1;
    std::uint64_t offset = 0;
    std::span<const iovec> buffers;  // The list and its memory stay valid until the completion.
  };

  struct Completion {
    std::uint32_t tag = 0;
    std::int64_t result = 0;  // Bytes transferred, or minus errno.
  };

  // Waits until no request can touch a file any more.
  virtual ~Device() = default;

  virtual void submit(std::span<const Request> batch) = 0;
  // Appends what has finished, without waiting.
  virtual void reap(std::vector<Completion>& finished) = 0;
  // A non-blocking eventfd, signalled when reap() is due. The caller resets it before reaping,
  // and anyone may signal it.
  virtual int event_fd() const = 0;
  // Static text.
  virtual std::string_view name() const = 0;
  // Replaces one of the fences that a ring was made with.
  virtual void replace_fence(std::size_t /*index*/, int /*fd*/) {}
};

using Warn = std::function<void(std::string_view)>;

// The ring keeps `fences`, of which some may be -1, open until its last request has ended, even if
// this process is killed.
Result<std::unique_ptr<Device>> make_uring_device(std::span<const int> fences, Warn warn = {});
Result<std::unique_ptr<Device>> make_thread_device();

// Carries out a request on the calling thread.
inline Device::Completion write_blocking(const Device::Request& request) {
  const ssize_t result =
      pwritev(request.fd, request.buffers.data(), static_cast<int>(request.buffers.size()),
              static_cast<off_t>(request.offset));
  return {request.tag, result < 0 ? -errno : result};
}

}  // namespace spillway::iouring
