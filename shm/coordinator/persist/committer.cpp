#include "shm/coordinator/persist/committer.hpp"

#include <spdlog/spdlog.h>
#include <sys/eventfd.h>

#include "iouring/device/quiet_thread.hpp"

namespace spillway::coordinator {

Committer::~Committer() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard guard(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

Status Committer::start() {
  Result<std::thread> thread = iouring::start_quiet_thread("catalog", [this] { run(); });
  if (thread) thread_ = std::move(*thread);
  return thread.status();
}

void Committer::submit(Commit commit) {
  busy_ = true;
  const std::lock_guard guard(mutex_);
  submitted_ = std::move(commit);
  wake_.notify_one();
}

std::optional<Commit> Committer::collect() {
  if (!busy_) return std::nullopt;
  const std::lock_guard guard(mutex_);
  busy_ = !ended_;
  return std::exchange(ended_, std::nullopt);
}

void Committer::run() {
  std::unique_lock guard(mutex_);
  for (;;) {
    wake_.wait(guard, [this] { return stopping_ || submitted_; });
    if (!submitted_) return;
    Commit commit = std::move(*submitted_);
    submitted_.reset();
    guard.unlock();
    // The payloads first, so that whatever part of the records survives lists only whole blocks.
    commit.outcome = disk_.make_durable(commit.files);
    if (commit.outcome && !commit.records.empty()) commit.outcome = catalog_.append(commit.records);
    const bool may_compact = commit.outcome.ok();
    const std::uint64_t blocks = commit.blocks;
    const bool up_to_date = commit.ends_save;
    guard.lock();
    ended_ = std::move(commit);
    guard.unlock();
    ::eventfd_write(event_fd_, 1);
    if (const Status compacted =
            may_compact ? catalog_.compact_if_wasteful(blocks, up_to_date) : Status();
        !compacted) {
      spdlog::warn("{}; it stays longer than it need be", compacted.message());
    }
    guard.lock();
  }
}

}  // namespace spillway::coordinator
