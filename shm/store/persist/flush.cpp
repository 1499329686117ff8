#include "shm/store/persist/flush.hpp"

#include "shm/segment/layout/words.hpp"
#include "shm/segment/word_lock.hpp"
#include "shm/store/disk/stalls.hpp"

namespace spillway::store {

Flush::Flush(const segment::Segment& segment)
    : segment_(segment), saving_(segment.control.saving), number_(++saving_.flushes_asked) {
  segment.preamble.doorbell.notify();
}

std::optional<Status> Flush::outcome() const {
  if (saving_.flushes_done >= number_ || segment_.shape.read_only != 0) return Status();
  if (saving_.flushes_failed < number_) return std::nullopt;
  return Status(saving_.failure_code, "cannot flush store " + segment_.file.name().text() + ": " +
                                          segment::load_text(saving_.failure));
}

bool Flush::advanced() {
  // The writes of large blocks show only in the queue's own count.
  const std::uint64_t steps = saving_.steps + segment_.control.progress.oldest_write;
  return std::exchange(steps_, steps) != steps;
}

double Flush::progress() const {
  const std::uint64_t total = saving_.shards_to_save;
  return static_cast<double>(std::min<std::uint64_t>(saving_.shards_saved, total)) /
         static_cast<double>(total + 1);
}

std::string Flush::describe() const {
  if (segment_.file.is_locked(segment::kCoordinatorSlot)) {
    if (const auto worker = describe_stall(segment_)) return "a flush, held up by " + *worker;
    return "a flush; check that the coordinator is not stopped, and that the disk responds";
  }
  return "a flush, as the coordinator is not running; start it with `spillway serve --store " +
         segment_.file.name().text() +
         segment::load_text(segment_.control.statistics.restart_flags) + "`";
}

Status Flush::wait(const segment::WaitLimit& wait_limit,
                   const std::function<void(double)>& on_progress) {
  segment::Deadline deadline(wait_limit);
  for (;;) {
    const std::uint32_t token = saving_.flush_ended.arm();
    const bool stopped = segment_.stopped();  // First: a stop ends with a flush.
    if (const std::optional<Status> ended = outcome()) {
      if (ended->ok() && on_progress) on_progress(1);
      return *ended;
    }
    if (stopped) return segment::store_stopped(segment_.file.name());
    if (deadline.interrupted()) return segment::Deadline::interruption();
    if (advanced()) deadline.restart();
    if (deadline.passed()) return deadline.timed_out(describe());
    if (on_progress) on_progress(progress());
    saving_.flush_ended.wait(token, deadline.next_slice());
    // A worker stopped in the middle of ringing leaves the coordinator asleep.
    if (!outcome()) segment_.preamble.doorbell.wake_all();
  }
}

}  // namespace spillway::store
