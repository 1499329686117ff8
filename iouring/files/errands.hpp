#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <type_traits>
#include <utility>

#include "spillway/status.hpp"

namespace spillway::iouring {

// A thread for calls that may wait for a file system. It runs them in the order given.
class Errands {
 public:
  // Signals `event_fd` whenever collect() has news.
  explicit Errands(int event_fd) : event_fd_(event_fd) {}
  ~Errands() { stop(); }
  Status start(const char* thread_name);
  // Waits for the errand under way, and drops the others.
  void stop();

  // `work` runs on the thread, and `then` gets its result in a later collect().
  template <typename Work, typename Then>
  void give(Work work, Then then) {
    push([work = std::move(work), then = std::move(then)]() -> Sequel {
      auto result = std::make_shared<std::invoke_result_t<const Work>>(work());
      return [then, result] { then(std::move(*result)); };
    });
  }
  void collect();

 private:
  using Sequel = std::function<void()>;

  void push(std::function<Sequel()> errand);
  std::function<Sequel()> next();
  void run();

  const int event_fd_;
  std::thread thread_;
  std::atomic<bool> has_sequels_ = false;  // Spares collect() the mutex.

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<Sequel()>> waiting_;
  std::deque<Sequel> sequels_;
  bool stopping_ = false;
};

}  // namespace spillway::iouring
