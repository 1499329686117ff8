#include "tests/iouring/device/faulty_device.hpp"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

#include "iouring/device/quiet_thread.hpp"
#include "iouring/format/page.hpp"

namespace spillway::testing {
namespace {

using iouring::Device;
using iouring::kPage;
using Clock = std::chrono::steady_clock;

std::uint64_t size_of(const Device::Request& request) {
  std::uint64_t size = 0;
  for (const iovec& buffer : request.buffers) size += buffer.iov_len;
  return size;
}

std::string path_of(int fd) {
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(fd);
  return readlink(link.c_str(), path.data(), path.size() - 1) < 0 ? "" : path.data();
}

class FaultyDevice final : public Device {
 public:
  FaultyDevice(std::unique_ptr<Device> real, std::shared_ptr<Faults> faults)
      : faults_(std::move(faults)), random_(faults_->seed), real_(std::move(real)) {
    // Nothing tells us when another process lifts a stall, so we keep asking to be polled.
    ticker_ = iouring::start_quiet_thread("faults", [this] {
                while (!stopping_) {
                  if (holding_) eventfd_write(event_fd(), 1);
                  std::this_thread::sleep_for(std::chrono::milliseconds(2));
                }
              }).value();
  }

  ~FaultyDevice() override {
    stopping_ = true;
    ticker_.join();
  }

  void submit(std::span<const Request> batch) override {
    for (const Request& request : batch) {
      ++faults_->writes;
      held_.push_back(request);
    }
    let_through();
  }

  void reap(std::vector<Completion>& finished) override {
    let_through();
    real_->reap(ready_);
    if (faults_->reorder_percent > 0) std::shuffle(ready_.begin(), ready_.end(), random_);
    for (Completion completion : std::exchange(ready_, {})) {
      if ((completion.result < 0 && faults_->withhold_errors) || inject(faults_->reorder_percent)) {
        ready_.push_back(completion);
        continue;
      }
      const Started& started = started_.at(completion.tag);
      completion.result = std::min(completion.result, started.most_reported);
      faults_->bytes_written += std::max<std::int64_t>(completion.result, 0);
      finished.push_back(completion);
    }
    if (!ready_.empty()) eventfd_write(event_fd(), 1);
  }

  int event_fd() const override { return real_->event_fd(); }
  std::string_view name() const override { return real_->name(); }
  void replace_fence(std::size_t index, int fd) override { real_->replace_fence(index, fd); }

 private:
  struct Started {
    std::int64_t most_reported = 0;
    std::vector<iovec> buffers;
  };

  bool inject(int percent) {
    if (percent == 0 || static_cast<int>(random_() % 100) >= percent) return false;
    ++faults_->injected;
    return true;
  }

  bool must_wait(const Request& request) {
    if (faults_->stall_writes && size_of(request) >= faults_->smallest_stalled) return true;
    const std::uint64_t rate = faults_->bytes_per_second;
    if (rate == 0) return false;
    if (Clock::now() < next_start_) return true;
    next_start_ = Clock::now() + std::chrono::microseconds(size_of(request) * 1'000'000 / rate);
    return false;
  }

  void let_through() {
    std::vector<Request> batch;
    for (const Request& request : std::exchange(held_, {})) {
      if (must_wait(request)) {
        held_.push_back(request);
      } else if (const std::int64_t fate = decide(request); fate < 0) {
        ready_.push_back({request.tag, fate});
        eventfd_write(event_fd(), 1);
      } else {
        batch.push_back(shortened(request, fate));
      }
    }
    faults_->held = held_.size();
    holding_ = !held_.empty();
    if (!batch.empty()) real_->submit(batch);
  }

  // The bytes to transfer, or minus errno.
  std::int64_t decide(const Request& request) {
    if (inject(faults_->eintr_percent)) return -EINTR;
    if (inject(faults_->eagain_percent)) return -EAGAIN;
    std::uint64_t size = size_of(request);
    if (inject(faults_->short_percent)) size = 1 + random_() % size;
    const int error = faults_->write_error;
    if (error != 0 && path_of(request.fd).find(faults_->path_filter.data()) != std::string::npos) {
      const std::uint64_t grace = faults_->write_error_after;
      if (grace > 0) {
        size = std::min(size, grace);
        faults_->write_error_after -= size;
      } else if (inject(faults_->error_percent)) {
        return -error;
      }
    }
    return static_cast<std::int64_t>(size);
  }

  // Really transfers no more than `size`, but for the rounding that direct I/O demands.
  Request shortened(Request request, std::int64_t size) {
    Started& started = started_.at(request.tag);
    started = {size, {}};
    std::uint64_t left = iouring::round_up(size, kPage);
    for (const iovec& buffer : request.buffers) {
      if (left == 0) break;
      started.buffers.push_back({buffer.iov_base, std::min<std::size_t>(buffer.iov_len, left)});
      left -= started.buffers.back().iov_len;
    }
    request.buffers = started.buffers;
    return request;
  }

  std::shared_ptr<Faults> faults_;
  std::mt19937_64 random_;
  std::vector<Request> held_;
  std::array<Started, kMaxRequests> started_;
  std::vector<Completion> ready_;
  Clock::time_point next_start_;
  std::atomic<bool> holding_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread ticker_;
  std::unique_ptr<Device> real_;  // Last: its requests use the lists in `started_`.
};

}  // namespace

void Faults::confine_errors_to(std::string_view text) {
  path_filter = {};
  text.copy(path_filter.data(), path_filter.size() - 1);
}

SharedFaults::SharedFaults() {
  void* memory =
      mmap(nullptr, sizeof(Faults), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  faults_ = {new (memory) Faults, [](Faults* faults) { munmap(faults, sizeof(Faults)); }};
}

std::function<std::unique_ptr<Device>(std::unique_ptr<Device>)> SharedFaults::wrapper() const {
  return [faults = faults_](std::unique_ptr<Device> real) {
    return std::make_unique<FaultyDevice>(std::move(real), faults);
  };
}

}  // namespace spillway::testing
