#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <thread>

#include "iouring/read/direct_reads.hpp"
#include "iouring/read/frames.hpp"

namespace spillway::testing {

// Steers the reads of spill files, in this process and in those that it forks while this lives.
class ReadFaults {
 public:
  struct State {
    std::atomic<int> error = 0;  // An errno, with which one read in `one_in` fails.
    std::atomic<int> one_in = 1;
    std::atomic<bool> short_counts = false;
    std::atomic<int> to_stall = 0;  // So many of the next reads wait until `released`.
    std::atomic<bool> released = false;
    std::atomic<int> stalled = 0;
    std::atomic<int> reads = 0;  // Blocking ones.
  };

  ReadFaults() {
    state_ = new (::mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                         -1, 0)) State();
    iouring::read_call = read;
    iouring::await_call = await;
  }
  ReadFaults(const ReadFaults&) = delete;
  ReadFaults& operator=(const ReadFaults&) = delete;
  ~ReadFaults() {
    iouring::read_call = ::preadv;
    iouring::await_call = iouring::await_events;
    ::munmap(state_, sizeof(State));
  }
  State* operator->() const { return state_; }

 private:
  static void stall_if_asked() {
    if (state_->to_stall > 0 && state_->to_stall.fetch_sub(1) > 0) {
      ++state_->stalled;
      while (!state_->released) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  static long await(aio_context_t context, std::span<io_event> events) {
    stall_if_asked();
    return iouring::await_events(context, events);
  }

  static ssize_t read(int fd, const iovec* buffers, int count, off_t offset) {
    const int number = ++state_->reads;
    stall_if_asked();
    if (const int error = state_->error; error != 0 && number % state_->one_in == 0) {
      errno = error;
      return -1;
    }
    if (!state_->short_counts) return ::preadv(fd, buffers, count, offset);
    return ::pread(fd, buffers->iov_base, (buffers->iov_len + 1) / 2, offset);
  }

  static inline State* state_ = nullptr;
};

}  // namespace spillway::testing
