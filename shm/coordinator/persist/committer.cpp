#include "shm/coordinator/persist/committer.hpp"

#include <spdlog/spdlog.h>
#include <sys/eventfd.h>

namespace spillway::coordinator {

void Committer::submit(Commit commit) {
  busy_ = true;
  queue_.post([this, job = std::move(commit)]() mutable { run(std::move(job)); });
}

std::optional<Commit> Committer::collect() {
  if (!busy_) return std::nullopt;
  const std::lock_guard guard(mutex_);
  busy_ = !ended_;
  return std::exchange(ended_, std::nullopt);
}

Status Committer::append(const Commit& commit) {
  std::vector<iouring::ShardRecord> records;
  if (commit.withheld.empty() || !iouring::split_records(commit.records, records))
    return catalog_.append(commit.records);
  std::string rest;
  for (const iouring::ShardRecord& record : records) {
    if (!commit.withheld.contains(record.shard)) rest += record.bytes;
  }
  return catalog_.append(rest);
}

Status Committer::carry_out(Commit& commit) {
  // The payloads first, so that whatever part of the records survives lists only whole blocks.
  if (Status synced = disk_.make_durable(commit.files); !synced) return synced;
  if (unsynced_) unsynced_->vet(commit);
  Status appended = append(commit);
  if (appended.code() != Code::kNoSpace) return appended;

  // New catalog entries that find no room must not hold back the removals that would make some. So
  // it tries only the shards that free space, and then only those that are empty.
  std::unordered_set<std::uint32_t> freeing;
  for (const RetiredCopy& retired : commit.frees) freeing.insert(retired.shard);
  std::vector<iouring::ShardRecord> records;
  iouring::split_records(commit.records, records);
  for (int attempt = 0; attempt < 2 && appended.code() == Code::kNoSpace; ++attempt) {
    const std::size_t withheld = commit.withheld.size();
    bool has_rest = false;
    for (const iouring::ShardRecord& record : records) {
      if (record.catalog_entries != 0 && !freeing.contains(record.shard))
        commit.withhold(record.shard, appended);
      has_rest = has_rest || !commit.withheld.contains(record.shard);
    }
    if (has_rest && commit.withheld.size() != withheld) appended = append(commit);
    freeing.clear();
  }
  return appended;
}

void Committer::run(Commit commit) {
  commit.outcome = carry_out(commit);
  const bool may_compact = commit.outcome.ok();
  const std::uint64_t blocks = commit.blocks;
  const bool up_to_date = commit.ends_save;
  {
    const std::lock_guard guard(mutex_);
    ended_ = std::move(commit);
  }
  ::eventfd_write(event_fd_, 1);
  if (!may_compact) return;
  if (const Status compacted = catalog_.compact_if_wasteful(blocks, up_to_date); !compacted)
    spdlog::warn("{}; it stays longer than it need be", compacted.message());
}

}  // namespace spillway::coordinator
