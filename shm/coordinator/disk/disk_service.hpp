#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "shm/coordinator/disk/repacker.hpp"
#include "shm/coordinator/disk/write_budget.hpp"
#include "shm/coordinator/disk/write_pipeline.hpp"
#include "shm/store/disk/jobs.hpp"

namespace spillway::coordinator {

// Carries the segment's queues to the disk, and the results back. The metadata is
// read and changed under the lock, and the disk is called outside it. What the batches have no room
// for stays in the segment's queues.
class DiskService {
 public:
  DiskService(const segment::Segment& segment, std::unique_ptr<iouring::SpillStore> disk);

  // Enters results in the metadata, and takes on what is newly queued.
  Status exchange(store::Lock& lock, const segment::WaitLimit& wait_limit);
  // Without the lock: starts what was taken on, and collects results.
  void drive();
  // A write goes on though its block is removed, and must not meet a hole.
  bool is_writing_from(std::span<const std::byte> bytes) const { return writes_.reads(bytes); }
  // After drive().
  void plan_repacking(bool at_rest) { repacker_.look(budget_, at_rest && !last_stats_.reclaiming); }

  // Whether another pass has more to do at once.
  bool has_results() const;
  int event_fd() const { return disk_->event_fd(); }
  // When another pass is wanted though nothing has happened.
  std::optional<segment::Clock::time_point> due() const;

  // What the oldest write lacks as of the last drive(), or 0. It waits until blocks are discarded
  // or it is refused; see SpillStore::shortfall(). Repacking comes first, as it loses nothing.
  std::uint64_t shortfall() const { return repacker_.is_at_work() ? 0 : disk_->shortfall(); }
  // Without the lock. Does nothing if there is no shortfall. If `at_rest`, so that no copy is about
  // to be released, it first repacks whatever would make the room.
  void refuse_for_lack_of_room(bool at_rest);

  // Gets each copy that a row has named and names no more, with the hash of its block's name, from
  // drive(). It owes that copy a release(). Without one, copies are released at once.
  using GiveUp = std::function<void(const iouring::Location& copy, std::uint32_t name_hash)>;
  void give_up_copies_through(GiveUp hook) { give_up_ = std::move(hook); }
  // On the coordinator's thread. The next drive() gives the space back.
  void release(const iouring::Location& copy) { unwanted_.push_back(copy); }
  // Hears from exchange() of each block that has been written from the queue.
  using Written = std::function<void(std::uint32_t name_hash)>;
  void report_writes_to(Written hook) { written_ = std::move(hook); }

  // Under the lock. Writes a block that the caller keeps in memory, past the queue and the budget.
  // The hook gets the result from exchange(), whatever has become of the block.
  iouring::WriteRequest& write_kept(store::Id id);
  using KeptWritten = std::function<void(store::Locked&, store::Id, const iouring::WriteRequest&)>;
  void report_kept_writes_to(KeptWritten hook) { kept_written_ = std::move(hook); }

  WriteBudget& budget() { return budget_; }
  iouring::SpillStore& spill_store() { return *disk_; }

  // As of the last drive().
  const iouring::SpillStats& stats() const { return last_stats_; }
  std::uint64_t bytes_being_written() const { return writes_.bytes_under_way(); }
  const Repacker& repacker() const { return repacker_; }

 private:
  Status record_results(store::Lock& lock, const segment::WaitLimit& wait_limit);
  void record(store::Locked& locked, const WriteBatch& batch, WriteBatch::Job& job);
  bool is_lost(std::uint32_t file) const;
  void replace_copy_if_lost(store::Locked& locked, store::Id id);
  Status replace_lost_copies(store::Lock& lock, const segment::WaitLimit& wait_limit);
  Status queue_deferred(store::Lock& lock, const segment::WaitLimit& wait_limit);
  bool next_write_may_start();
  void add_frame(const store::Locked& locked, WriteBatch& batch, store::Id id) const;
  // Fills one batch, and returns its count of blocks.
  std::uint32_t take_writes(store::Locked& locked);
  void publish_statistics(const iouring::SpillStats& now);

  const segment::Segment& segment_;
  WritePipeline writes_;
  std::vector<iouring::Location> unwanted_;
  std::vector<GivenUp> given_up_;
  GiveUp give_up_ = [this](const iouring::Location& copy, std::uint32_t) { release(copy); };
  Written written_ = [](std::uint32_t) {};
  KeptWritten kept_written_;
  WriteBatch* kept_batch_ = nullptr;  // While it can take more.
  std::uint64_t kept_batch_bytes_ = 0;
  WriteBudget budget_;
  Repacker repacker_;
  // For each row, the batch with its latest write. Only that one counts, as the block may have
  // moved or been replaced. A vector would stop to copy itself under the lock.
  std::deque<std::uint16_t> latest_batch_;
  bool has_more_ = false;
  std::optional<segment::Clock::time_point> deferral_ends_;  // Of the staged blocks.
  std::uint64_t earlier_submissions_;
  iouring::SpillStats last_stats_;
  std::uint64_t lost_files_seen_ = 0;
  std::unique_ptr<iouring::SpillStore> disk_;  // Last: it points into the batches.
};

}  // namespace spillway::coordinator
