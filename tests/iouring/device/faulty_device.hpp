#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "iouring/device/device.hpp"

namespace spillway::testing {

// Steers faulty devices from any process, at any time. All off at first.
struct Faults {
  // Faults that the store must hide, in percent of requests, drawn from `seed`.
  std::atomic<std::uint64_t> seed = 1;  // Read when a device is made.
  std::atomic<int> short_percent = 0;
  std::atomic<int> eintr_percent = 0;
  std::atomic<int> eagain_percent = 0;
  std::atomic<int> reorder_percent = 0;

  // An errno, with which `error_percent` of the requests fail.
  std::atomic<int> write_error = 0;
  std::atomic<int> error_percent = 100;
  // Bytes still written before `write_error` applies. The write that crosses the line is short.
  std::atomic<std::uint64_t> write_error_after = 0;
  // Requests that have failed are not reported while this is set.
  std::atomic<bool> withhold_errors = false;
  // Confines the errors to files whose path contains `text`. Call it before setting one.
  void confine_errors_to(std::string_view text);
  std::array<char, 256> path_filter{};

  // Requests wait, unstarted, while stalled or over the rate (0: any).
  std::atomic<bool> stall_writes = false;
  std::atomic<std::uint64_t> smallest_stalled = 0;  // In bytes. Smaller requests pass a stall.
  std::atomic<std::uint64_t> bytes_per_second = 0;

  // Written by the device.
  std::atomic<std::uint64_t> writes = 0;         // Requests as they arrive, retries included.
  std::atomic<std::uint64_t> bytes_written = 0;  // As completions report them.
  std::atomic<std::uint64_t> injected = 0;
  std::atomic<std::uint64_t> held = 0;  // Requests waiting now.
};

// Faults in MAP_SHARED memory, so a test can steer a coordinator that it forks afterwards:
//   SharedFaults faults;
//   options.wrap_device = faults.wrapper();
//   faults->write_error = ENOSPC;
class SharedFaults {
 public:
  SharedFaults();
  Faults* operator->() const { return faults_.get(); }
  std::function<std::unique_ptr<iouring::Device>(std::unique_ptr<iouring::Device>)> wrapper() const;

 private:
  std::shared_ptr<Faults> faults_;
};

}  // namespace spillway::testing
