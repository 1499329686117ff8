#include <liburing.h>
#include <sys/eventfd.h>

#include <array>
#include <deque>
#include <utility>

#include "iouring/device/device.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

Status ring_refused(int error) {
  std::string message = os::system_error(error, "cannot set up io_uring").message();
  if (error == EPERM || error == EACCES) {
    message += " (likely a seccomp profile such as Docker's default, or kernel.io_uring_disabled)";
  } else if (error == ENOSYS) {
    message += " (likely a kernel built without it, or a sandbox that hides it)";
  } else if (error == ENOMEM) {
    message += " (likely the locked-memory limit; raise ulimit -l)";
  }
  return {Code::kIo, message};
}

class UringDevice final : public Device {
 public:
  explicit UringDevice(Warn warn) : warn_(std::move(warn)) {}

  ~UringDevice() override {
    if (!has_ring_) return;
    while (in_kernel_ > 0) {
      const int result = discard_one_completion();
      if (result == 0) --in_kernel_;
      if (result != 0 && result != -EINTR) break;
    }
    io_uring_queue_exit(&ring_);
  }

  // Returns 0 or minus errno.
  int set_up(std::span<const int> fences) {
    if (!event_) return -errno;
    if (const int result = io_uring_queue_init(kMaxRequests, &ring_, 0); result < 0) return result;
    has_ring_ = true;
    if (!fences.empty()) {
      const auto count = static_cast<unsigned>(fences.size());
      const int result = io_uring_register_files(&ring_, fences.data(), count);
      if (result < 0) return result;
    }
    // The default is four for each processor. Linux 5.15 and later.
    std::array<unsigned, 2> workers{kMaxRequests, 0};
    io_uring_register_iowq_max_workers(&ring_, workers.data());
    // A sandbox may allow a ring to be made and still refuse to run it.
    io_uring_prep_nop(io_uring_get_sqe(&ring_));
    if (const int result = io_uring_submit(&ring_); result < 0) return result;
    if (const int result = discard_one_completion(); result < 0) return result;
    return io_uring_register_eventfd(&ring_, event_.get());
  }

  void submit(std::span<const Request> batch) override {
    for (const Request& request : batch) {
      if (lacks_workers_) {
        write_here(request);
        continue;
      }
      if (broken_by_ == 0) prepare(request);
      unsubmitted_.push_back(request.tag);
    }
    enter();
  }

  void reap(std::vector<Completion>& finished) override {
    enter();
    io_uring_cqe* entry = nullptr;
    while (in_kernel_ > 0 && io_uring_peek_cqe(&ring_, &entry) == 0) {
      const auto tag = static_cast<std::uint32_t>(entry->user_data);
      if (entry->res == -ECANCELED) {
        write_here(of_tag_[tag]);
      } else {
        finished.push_back({tag, entry->res});
      }
      io_uring_cqe_seen(&ring_, entry);
      --in_kernel_;
    }
    finished.insert(finished.end(), written_here_.begin(), written_here_.end());
    written_here_.clear();
    if (broken_by_ == 0) return;
    for (const std::uint32_t tag : unsubmitted_) finished.push_back({tag, broken_by_});
    unsubmitted_.clear();
  }

  int event_fd() const override { return event_.get(); }
  std::string_view name() const override { return "io_uring"; }

  void replace_fence(std::size_t index, int fd) override {
    io_uring_register_files_update(&ring_, static_cast<unsigned>(index), &fd, 1);
  }

 private:
  void prepare(const Request& request) {
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);  // The ring has a place for every tag.
    const auto count = static_cast<unsigned>(request.buffers.size());
    io_uring_prep_writev(entry, request.fd, request.buffers.data(), count, request.offset);
    // Tried on our thread first, the writes of a batch would be mapped one after another.
    entry->flags |= IOSQE_ASYNC;
    entry->user_data = request.tag;
    of_tag_[request.tag] = request;
  }

  // A ring cancels the requests for which the kernel may not start a worker. It takes many
  // milliseconds to give up each time, so it is not asked again.
  void write_here(const Request& request) {
    if (!std::exchange(lacks_workers_, true) && warn_) {
      warn_(
          "io_uring cannot start a worker (likely ulimit -u, or the cgroup's pids.max); spilling "
          "with one write at a time instead");
    }
    written_here_.push_back(write_blocking(request));
    eventfd_write(event_.get(), 1);
  }

  void enter() {
    if (unsubmitted_.empty()) return;
    const int result = broken_by_ != 0 ? broken_by_ : io_uring_submit(&ring_);
    if (result >= 0) {
      in_kernel_ += result;
      unsubmitted_.erase(unsubmitted_.begin(), unsubmitted_.begin() + result);
    } else if (result != -EINTR && result != -EAGAIN && result != -EBUSY && result != -ENOMEM) {
      broken_by_ = result;
    }
    if (!unsubmitted_.empty()) eventfd_write(event_.get(), 1);
  }

  int discard_one_completion() {
    io_uring_cqe* entry = nullptr;
    const int result = io_uring_wait_cqe(&ring_, &entry);
    if (result == 0) io_uring_cqe_seen(&ring_, entry);
    return result;
  }

  const Warn warn_;
  io_uring ring_{};
  bool has_ring_ = false;
  std::deque<std::uint32_t> unsubmitted_;
  int in_kernel_ = 0;
  std::array<Request, kMaxRequests> of_tag_;
  bool lacks_workers_ = false;
  std::vector<Completion> written_here_;
  // Once set, the ring is never entered again, so the entries left in it cannot run late.
  int broken_by_ = 0;
  os::Descriptor event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

}  // namespace

Result<std::unique_ptr<Device>> make_uring_device(std::span<const int> fences, Warn warn) {
  auto device = std::make_unique<UringDevice>(std::move(warn));
  if (const int result = device->set_up(fences); result < 0) return ring_refused(-result);
  return std::unique_ptr<Device>(std::move(device));
}

}  // namespace spillway::iouring
