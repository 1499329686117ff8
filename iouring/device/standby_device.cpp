#include <array>
#include <cerrno>
#include <utility>

#include "iouring/device/device.hpp"

namespace spillway::iouring {
namespace {

class StandbyDevice final : public Device {
 public:
  StandbyDevice(std::unique_ptr<Device> ring, std::unique_ptr<Device> threads, Warn warn)
      : warn_(std::move(warn)), ring_(std::move(ring)), threads_(std::move(threads)) {}

  void submit(std::span<const Request> batch) override {
    for (const Request& request : batch) {
      of_tag_[request.tag] = request;
      (is_off_the_ring(request.op) ? for_threads_ : for_ring_).push_back(request);
    }
    hand_over(for_ring_, *ring_);
    hand_over(for_threads_, *threads_);
  }

  void reap(std::vector<Completion>& finished) override {
    from_ring_.clear();
    ring_->reap(from_ring_);
    for (const Completion& completion : from_ring_) {
      if (completion.result == -ECANCELED) {
        stand_in_for(of_tag_[completion.tag]);
      } else {
        finished.push_back(completion);
      }
    }
    hand_over(for_threads_, *threads_);
    if (standing_in_) threads_->reap(finished);
  }

  int event_fd() const override { return ring_->event_fd(); }
  std::string_view name() const override { return (standing_in_ ? threads_ : ring_)->name(); }
  void replace_fence(std::size_t index, int fd) override { ring_->replace_fence(index, fd); }

 private:
  bool& is_off_the_ring(Op op) { return off_the_ring_[static_cast<std::size_t>(op)]; }

  static void hand_over(std::vector<Request>& batch, Device& device) {
    if (!batch.empty()) device.submit(batch);
    batch.clear();
  }

  // For good, as the kernel takes many milliseconds to give up each time.
  void stand_in_for(const Request& cancelled) {
    is_off_the_ring(cancelled.op) = true;
    for_threads_.push_back(cancelled);
    if (std::exchange(standing_in_, true)) return;
    warn_(
        "io_uring cannot start a worker (likely ulimit -u, or the cgroup's pids.max); spilling "
        "with threads instead");
  }

  const Warn warn_;
  std::array<Request, kMaxRequests> of_tag_;
  std::array<bool, 2> off_the_ring_{};
  bool standing_in_ = false;
  std::vector<Request> for_ring_;
  std::vector<Request> for_threads_;
  std::vector<Completion> from_ring_;
  std::unique_ptr<Device> ring_;
  std::unique_ptr<Device> threads_;
};

}  // namespace

Result<std::unique_ptr<Device>> with_standby_thread(std::unique_ptr<Device> ring, Warn warn) {
  auto threads = make_thread_device(ring->event_fd());
  if (!threads) return threads;
  return std::unique_ptr<Device>(
      std::make_unique<StandbyDevice>(std::move(ring), std::move(*threads), std::move(warn)));
}

}  // namespace spillway::iouring
