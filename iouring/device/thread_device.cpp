#include <sys/eventfd.h>

#include <condition_variable>
#include <deque>
#include <mutex>

#include "iouring/device/device.hpp"
#include "iouring/device/quiet_thread.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

// Grows to a thread per outstanding request.
class ThreadDevice final : public Device {
 public:
  ~ThreadDevice() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  Status add_thread() {
    auto thread = start_quiet_thread("spill-io", [this] { serve(); });
    if (thread) threads_.push_back(std::move(*thread));
    return thread.status();
  }

  void submit(std::span<const Request> batch) override {
    outstanding_ += batch.size();
    // If no more can be started, those that exist do the work.
    while (threads_.size() < outstanding_ && add_thread().ok()) {
    }
    {
      const std::lock_guard lock(mutex_);
      waiting_.insert(waiting_.end(), batch.begin(), batch.end());
    }
    for (std::size_t i = 0; i < batch.size(); ++i) wake_.notify_one();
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
  void serve() {
    while (const auto request = next_request()) {
      const Completion completion = write_blocking(*request);
      {
        const std::lock_guard lock(mutex_);
        finished_.push_back(completion);
      }
      eventfd_write(event_.get(), 1);
    }
  }

  std::optional<Request> next_request() {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
    if (stopping_) return std::nullopt;
    const Request request = waiting_.front();
    waiting_.pop_front();
    return request;
  }

  std::vector<std::thread> threads_;
  std::size_t outstanding_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Request> waiting_;
  std::vector<Completion> finished_;
  bool stopping_ = false;
  os::Descriptor event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

}  // namespace

Result<std::unique_ptr<Device>> make_thread_device() {
  auto device = std::make_unique<ThreadDevice>();
  if (device->event_fd() < 0) return os::io_error(errno, "cannot create an eventfd");
  if (Status started = device->add_thread(); !started) return started;
  return std::unique_ptr<Device>(std::move(device));
}

}  // namespace spillway::iouring
