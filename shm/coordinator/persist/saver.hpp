#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "shm/coordinator/disk/cleaner.hpp"
#include "shm/coordinator/disk/disk_service.hpp"
#include "shm/coordinator/persist/committer.hpp"
#include "shm/coordinator/persist/pinned_shards.hpp"

namespace spillway::coordinator {

// Brings a persistent store's catalog up to date, one save at a time. A save takes the shards that
// have changed, has their blocks written, and commits a record of each.
class Saver {
 public:
  // It is given the disk later, which calls it and so must not outlive it.
  explicit Saver(const segment::Segment& segment);
  void connect(DiskService& disk, Committer& committer);
  // Once it is connected, and before the committer starts.
  void inherit(const Inheritance& inheritance);

  Status exchange(store::Lock& lock, const segment::WaitLimit& wait_limit);
  // Without the lock, and before DiskService::drive().
  void drive();
  // After it.
  void update_budget();

  // Whether another pass has more to do at once, and else when one is due.
  bool has_more();
  std::optional<segment::Clock::time_point> due() const;
  SpaceOutlook outlook() const;

 private:
  enum class State : std::uint8_t { kIdle, kSurveying, kOrdering, kWriting, kCommitting };

  // A shard with a block that has no copy.
  struct Unwritten {
    store::Id block;  // The first of them, and later the last that was queued.
    std::uint32_t shard;
    std::uint64_t bytes;
    // Its write began before this save, so it may fail of a fault that has since been mended.
    bool was_under_way = false;
  };

  void retire(RetiredCopy retired);
  void take_retired(std::uint32_t shard, std::vector<RetiredCopy>& into);
  bool should_begin() const;
  void begin();
  void end();
  void collect_commit();
  void submit_commit();
  void fail(const Status& failure, std::uint32_t shard);
  void note_pack_of(const RetiredCopy& retired);
  void look_again_at(std::uint32_t shard);
  bool is_listing() const { return state_ != State::kIdle && state_ != State::kCommitting; }
  // Whether retired copies are on their way to being released, with no further write.
  bool is_releasing() const;
  bool is_short_of_space() const { return disk_->shortfall() != 0 || disk_->budget().is_spent(); }

  // Each takes one shard, and says whether there was one that it could take.
  bool survey_next(store::Locked& locked);
  bool look_at_retired(store::Locked& locked);
  bool free_pack(store::Locked& locked);
  bool queue_next(store::Locked& locked);
  bool list_next(store::Locked& locked);
  // Fills `blocks_`, and returns the first with no copy.
  store::Id read_shard(const store::Locked& locked, std::uint32_t shard);
  void list_shard(const store::Locked& locked, std::uint32_t shard);
  bool can_pin(const store::Locked& locked, bool frees_pack) const;
  void pin(store::Locked& locked, std::uint32_t shard, bool frees_pack);
  void hurry(PinnedShards::Shard& pinned);
  void unpin(store::Locked& locked, store::Id block, const iouring::WriteRequest& write);

  const segment::Segment& segment_;
  segment::Saving& saving_;
  DiskService* disk_ = nullptr;
  Committer* committer_ = nullptr;
  // By shard. They wait for its next record, without which a power cut could bring back a block
  // whose bytes are gone.
  std::unordered_multimap<std::uint32_t, RetiredCopy> retired_;
  std::uint64_t unreleased_bytes_ = 0;  // Of retired copies, whichever list they are in.
  // Shards with a retired copy: those that have changed since they were looked at, and those whose
  // copy is in a pack that is being emptied.
  std::vector<std::uint32_t> to_look_at_;
  std::vector<std::uint32_t> keeping_packs_;
  std::uint64_t repacking_rounds_ = 0;
  PinnedShards pinned_;

  State state_ = State::kIdle;
  std::uint64_t flushes_ = 0;  // Those that this save answers.
  Status failure_;
  std::vector<std::uint32_t> changed_;
  std::size_t surveyed_ = 0;
  std::vector<Unwritten> unwritten_;
  std::size_t queued_ = 0;
  std::size_t listed_ = 0;
  std::uint64_t queued_bytes_ = 0;  // Not yet listed.
  Commit next_commit_;
  bool commit_frees_space_ = false;  // The one under way.
  bool commit_failed_ = false;       // The last that ended.
  bool unpinned_ = false;            // A shard, since the last exchange().
  bool got_on_ = false;              // In this pass.
  std::optional<segment::Clock::time_point> due_;

  std::vector<store::Id> blocks_;
  ShardSnapshot notes_;
};

}  // namespace spillway::coordinator
