#include "shm/store/disk/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <utility>

#include "shm/store/directory/directory.hpp"
#include "shm/store/disk/restores.hpp"
#include "shm/store/disk/stalls.hpp"
#include "shm/store/statistics/holders.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::store {
namespace {

segment::Counter& progress_word(const Segment& segment, Id block) {
  auto& words = segment.control.progress.large_blocks;
  return words[block % words.size()];
}

}  // namespace

void note_progress_of(const Segment& segment, Id block) {
  segment::Counter& word = progress_word(segment, block);
  word.set(std::uint64_t{block} << 32U | static_cast<std::uint32_t>(word + 1));
}

Job::Kind ProgressWatch::kind() const {
  if (job_.kind != Job::Kind::kByCondition) return job_.kind;
  const Condition condition = segment_.entries[job_.block].condition;
  if (condition.moving() || awaits_placement(condition)) return Job::Kind::kPlacement;
  return is_being_written(condition) ? Job::Kind::kWrite : Job::Kind::kRead;
}

bool ProgressWatch::advanced() {
  const segment::Progress& progress = segment_.control.progress;
  const auto changed = [](std::uint64_t& seen, std::uint64_t now) {
    return std::exchange(seen, now) != now;
  };
  const Job::Kind now = kind();
  std::uint64_t queue = 0;
  if (now == Job::Kind::kWrite) queue = progress.oldest_write;
  // Compaction spills what is in its way.
  if (now == Job::Kind::kPlacement) queue = progress.compaction + progress.oldest_write;
  const bool queue_moved = changed(queue_, queue);

  const std::uint64_t word = progress_word(segment_, job_.block);
  const bool own_moved = word >> 32U == job_.block && changed(own_, word);

  // Every job waits while the coordinator copies one large block.
  const Id moving = segment_.control.move.block;
  const bool same_move = std::exchange(moving_, moving) == moving && moving != kNil;
  const bool copying = changed(moved_, segment_.control.move.copied) && same_move;
  return queue_moved || own_moved || copying;
}

std::string ProgressWatch::describe() const {
  if (const std::optional<Id> reader = reader_of(segment_, job_.block);
      reader && *reader != segment::kCoordinatorSlot) {
    return describe_worker(segment_, *reader) + " to read block " +
           quote_name(name_of(segment_, job_.block)) + " from the disk";
  }
  if (segment_.file.is_locked(segment::kCoordinatorSlot)) {
    if (auto worker = describe_stall(segment_)) return *std::move(worker);
  }
  const auto block = [&] {
    return job_.block == kNil ? "the victims of an earlier request"
                              : "block " + quote_name(name_of(segment_, job_.block));
  };
  const Job::Kind now = kind();
  const std::string what = now == Job::Kind::kRead      ? "the disk to read " + block()
                           : now == Job::Kind::kWrite   ? "the disk to write " + block()
                           : now == Job::Kind::kOpening ? "a spill file to be opened"
                           : now == Job::Kind::kDiscard ? "the disk to give up removed blocks"
                                                        : "compaction";
  return describe_coordinator(segment_, what);
}

std::string describe_coordinator(const Segment& segment, const std::string& job) {
  if (!segment.file.is_locked(segment::kCoordinatorSlot)) {
    const segment::StoreName& name = segment.file.name();
    const bool own = name.user == ::geteuid();
    return fmt::format("the coordinator, which is down; {} it with `spillway serve --store {}{}`",
                       own ? "restart" : "have its user restart", own ? name.name : name.text(),
                       segment::load_text(segment.control.statistics.restart_flags));
  }
  return fmt::format(
      "{}; the coordinator (pid {}) is alive but makes no progress on it: see whether it is "
      "stopped or the disk is stalled, or raise the timeout",
      job, segment.slots[segment::kCoordinatorSlot].pid.load());
}

}  // namespace spillway::store
