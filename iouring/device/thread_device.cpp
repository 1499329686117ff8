#include <sys/eventfd.h>

#include <atomic>
#include <mutex>

#include "iouring/device/device.hpp"
#include "iouring/device/work_queue.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

// Grows to a thread per outstanding request.
class ThreadDevice final : public Device {
 public:
  ~ThreadDevice() override { stopping_ = true; }

  Status add_thread() { return writers_.add_thread("spill-io"); }

  void submit(std::span<const Request> batch) override {
    outstanding_ += batch.size();
    // If no more can be started, those that exist do the work.
    while (writers_.threads() < outstanding_ && add_thread().ok()) {
    }
    for (const Request& request : batch) writers_.post([this, request] { write(request); });
  }

  void reap(std::vector<Completion>& finished) override {
    const std::lock_guard lock(mutex_);
    finished.insert(finished.end(), finished_.begin(), finished_.end());
    outstanding_ -= finished_.size();
    finished_.clear();
  }

  int event_fd() const override { return event_.get(); }
  std::string_view name() const override { return "threads"; }

 private:
  void write(const Request& request) {
    if (stopping_) return;
    const Completion completion = write_blocking(request);
    {
      const std::lock_guard lock(mutex_);
      finished_.push_back(completion);
    }
    eventfd_write(event_.get(), 1);
  }

  std::size_t outstanding_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::vector<Completion> finished_;
  os::Descriptor event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  WorkQueue writers_;  // Last, so that its jobs end before the rest goes.
};

}  // namespace

Result<std::unique_ptr<Device>> make_thread_device() {
  auto device = std::make_unique<ThreadDevice>();
  if (device->event_fd() < 0) return os::io_error(errno, "cannot create an eventfd");
  if (Status started = device->add_thread(); !started) return started;
  return std::unique_ptr<Device>(std::move(device));
}

}  // namespace spillway::iouring
