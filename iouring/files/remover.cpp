#include "iouring/files/remover.hpp"

#include <sys/eventfd.h>

#include "iouring/device/quiet_thread.hpp"

namespace spillway::iouring {

Remover::~Remover() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

Status Remover::start() {
  Result<std::thread> thread = start_quiet_thread("spill-remover", [this] { run(); });
  if (thread) thread_ = std::move(*thread);
  return thread.status();
}

void Remover::wake() {
  if (!files_.next_dead_file()) return;
  const std::lock_guard lock(mutex_);  // Or it could fall between the thread's look and its wait.
  woken_.notify_one();
}

std::optional<std::uint32_t> Remover::wait_for_a_dead_file() {
  std::unique_lock lock(mutex_);
  woken_.wait(lock, [this] { return stopping_ || files_.next_dead_file(); });
  return files_.next_dead_file();
}

void Remover::run() {
  bool warned = false;
  while (const std::optional<std::uint32_t> file = wait_for_a_dead_file()) {
    const Status removed = directories_.remove_file(*file);
    if (!removed && !std::exchange(warned, true))
      warn_(removed.message() + "; the next coordinator tries again");
    files_.note_removed(*file);
    eventfd_write(event_fd_, 1);
  }
}

}  // namespace spillway::iouring
