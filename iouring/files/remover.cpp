#include "iouring/files/remover.hpp"

#include <sys/eventfd.h>

namespace spillway::iouring {

void Remover::wake() {
  if (files_.next_dead_file() && !queued_.exchange(true)) queue_.post([this] { remove_dead(); });
}

void Remover::remove_dead() {
  queued_ = false;  // Before the look, so that a file that dies after it queues another job.
  while (const std::optional<std::uint32_t> file = files_.next_dead_file()) {
    const Status removed = directories_.remove_file(*file);
    if (!removed && !std::exchange(warned_, true))
      warn_(removed.message() + "; the next coordinator tries again");
    files_.note_removed(*file);
    eventfd_write(event_fd_, 1);
  }
}

}  // namespace spillway::iouring
