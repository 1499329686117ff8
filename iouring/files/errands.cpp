#include "iouring/files/errands.hpp"

#include <sys/eventfd.h>

#include "iouring/device/quiet_thread.hpp"

namespace spillway::iouring {

Status Errands::start(const char* thread_name) {
  auto thread = start_quiet_thread(thread_name, [this] { run(); });
  if (thread) thread_ = std::move(*thread);
  return thread.status();
}

void Errands::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Errands::push(std::function<Sequel()> errand) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(errand));
  }
  wake_.notify_one();
}

std::function<Errands::Sequel()> Errands::next() {
  std::unique_lock lock(mutex_);
  wake_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
  if (stopping_) return {};
  auto errand = std::move(waiting_.front());
  waiting_.pop_front();
  return errand;
}

void Errands::run() {
  while (const auto errand = next()) {
    Sequel sequel = errand();
    {
      const std::lock_guard lock(mutex_);
      sequels_.push_back(std::move(sequel));
      has_sequels_ = true;
    }
    eventfd_write(event_fd_, 1);
  }
}

void Errands::collect() {
  if (!has_sequels_) return;
  std::deque<Sequel> sequels;
  {
    const std::lock_guard lock(mutex_);
    sequels.swap(sequels_);
    has_sequels_ = false;
  }
  for (const Sequel& sequel : sequels) sequel();
}

}  // namespace spillway::iouring
