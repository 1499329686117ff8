#include <algorithm>
#include <cstring>

#include "shm/client/access.hpp"
#include "shm/client/admission.hpp"
#include "shm/client/attachment.hpp"
#include "shm/client/failures.hpp"
#include "shm/client/write/name_claim.hpp"
#include "shm/client/write/put.hpp"
#include "shm/store/expiry.hpp"
#include "shm/store/groups.hpp"
#include "shm/store/memory.hpp"
#include "spillway/client.hpp"

namespace spillway {
namespace detail {
namespace {

// Puts a run of small blocks in two holds of the lock: one takes an extent for them all, and the
// other cuts it up. They are copied in between, so that several workers can copy at once.
class BatchPut {
 public:
  BatchPut(Session& session, const PutOptions& options) : session_(session), options_(options) {}

  // Takes the longest run that suits a batch from the start of `items`, and returns its length.
  [[gnu::flatten]] std::size_t gather(std::span<const NamedBytes> items) {
    constexpr std::size_t kLargestBlock = alloc::kLargeBlock / 2;  // Needs no page of its own.
    constexpr std::uint64_t kLargestBatch = kMiB;
    blocks_.clear();
    blocks_.reserve(std::min<std::size_t>(items.size(), store::Lock::kWorkPerHold));
    total_ = 0;
    for (const NamedBytes& item : items) {
      if (options_.owned || item.bytes.size() > kLargestBlock || total_ >= kLargestBatch ||
          blocks_.size() == store::Lock::kWorkPerHold) {
        break;
      }
      const store::NewBlock block = new_block(session_, item.name, options_);
      if (!validate_put(session_, block, options_) || !traits(block.level).memory) break;
      store::prefetch_bucket(session_.segment, block.name);
      blocks_.push_back(block);
      total_ += alloc::charge_for(item.bytes.size());
    }
    items_ = items.first(blocks_.size());
    return blocks_.size();
  }

  // Adds a result for as many of the run as it can put this way, which may be none.
  Status put(std::vector<Status>& results) {
    if (blocks_.size() < 2 || total_ == 0) return {};
    SessionLock lock(session_);
    const Result<Id> batch = open(lock);
    if (!batch || *batch == kNil) return batch.status();
    std::byte* to = lock.segment.writable(lock.segment.keys[*batch].extent.start);
    lock.release();

    for (const NamedBytes& item : items_) {
      if (!item.bytes.empty()) std::memcpy(to, item.bytes.data(), item.bytes.size());
      to += alloc::charge_for(item.bytes.size());
    }
    for (const store::NewBlock& block : blocks_) store::prefetch_chain(lock.segment, block.name);

    Status status = lock_eagerly(lock);
    if (status) status = cut_up(lock, *batch, results);
    if (!lock.held()) {
      if (!session_.inherited()) store::abandon(lock.segment, *batch);
      return status;
    }
    store::remove_block(lock, *batch);
    store::note_pressure(lock, pool(), total_, spared_group(lock));
    return status;
  }

 private:
  Pool pool() const { return traits(blocks_.front().level).pool; }
  Id spared_group(const store::Locked& locked) const {
    return store::spared_by(store::find_group(locked, blocks_.front().group));
  }

  Status lock_eagerly(SessionLock& lock) const {
    return session_.inherited() ? Session::inherited_handle()
                                : lock.acquire_eagerly(session_.patience());
  }

  Status lock_to_open(SessionLock& lock) const {
    const bool busy = lock.control.lock.load(std::memory_order_relaxed) != 0;
    if (busy) lock.control.batch_would_open = true;
    Status status = lock_eagerly(lock);
    if (busy) lock.control.batch_would_open = false;
    return status;
  }

  // Otherwise the other worker could not copy while we cut, and two would be little faster than
  // one.
  Status let_a_batch_open(SessionLock& lock) const {
    lock.release();
    const auto limit = segment::Clock::now() + std::chrono::microseconds(2);
    while (lock.control.batch_would_open && segment::Clock::now() < limit) segment::relax_cpu();
    lock.control.batch_would_open = false;  // In case it sleeps, or has died.
    return lock_eagerly(lock);
  }

  // Then evicting for all at once takes the victims that single puts would.
  bool are_new_and_of_one_group() const {
    return std::ranges::all_of(blocks_, [&](const store::NewBlock& block) {
      return block.group == blocks_.front().group &&
             store::find_visible(session_.segment, block.name).id == kNil;
    });
  }

  // kNil if there is no room in one piece.
  Result<Id> open(SessionLock& lock) {
    const alloc::Ledger& ledger = lock.segment.pool(pool()).ledger;
    const bool may_evict = total_ > ledger.free() && are_new_and_of_one_group();
    if (Status status = lock_to_open(lock); !status) return status;
    if (may_evict && lock.extents(pool()).find_hole(total_) != kNil) {
      const Result<Room> room = make_room(lock, {pool(), spared_group(lock), 0},
                                          [&] { return ledger.storage_shortfall(total_); });
      if (!lock.held()) return room.status();
    }
    if (total_ > ledger.free() || !store::has_spare_row(lock, segment::Table::kBlocks)) return kNil;
    return store::open_batch(lock, pool(), total_);
  }

  // It stops at a name that someone is writing, and at a table that cannot grow: single puts know
  // what to do about those.
  Status cut_up(SessionLock& lock, Id batch, std::vector<Status>& results) const {
    for (std::size_t i = 0; i < blocks_.size(); ++i) {
      if (Status status = lock.control.batch_would_open ? let_a_batch_open(lock) : Status();
          !status)
        return status;
      const store::NewBlock& block = blocks_[i];
      while (const auto lacking = store::lacking_row(lock, block)) {
        if (Status grown = store::grow(lock, *lacking, session_.patience()); !grown)
          return lock.held() ? Status() : grown;
      }
      const store::NameSite site = store::locate_live(lock, block.name);
      if (!options_.replace && site.sealed != kNil) {
        store::skip_in_batch(lock, batch, items_[i].bytes.size());
        results.push_back(store::name_taken(block.name.text));
        continue;
      }
      if (!options_.replace && site.draft != kNil) return {};
      store::cut_from_batch(lock, batch, block, site, items_[i].bytes.size(), options_.type);
      results.emplace_back();
    }
    return {};
  }

  Session& session_;
  const PutOptions& options_;
  std::span<const NamedBytes> items_;
  std::vector<store::NewBlock> blocks_;
  std::uint64_t total_ = 0;
};

// Returns the failure that ends the batch, if any.
Status put_all(Session& session, std::span<const NamedBytes> items, const PutOptions& options,
               std::vector<Status>& results) {
  BatchPut batch(session, options);
  while (results.size() < items.size()) {
    const std::size_t first = results.size();
    if (first != 0 && session.interrupted()) return segment::Deadline::interruption();
    const std::size_t end = first + std::max<std::size_t>(batch.gather(items.subspan(first)), 1);
    if (Status status = batch.put(results); !status)
      return counted(session, Operation::kPut, std::move(status));
    while (results.size() < end) {
      const NamedBytes& item = items[results.size()];
      results.push_back(put_block(session, item.name, item.bytes, options));
      if (ends_batch(results.back())) return results.back();
    }
  }
  return {};
}

}  // namespace
}  // namespace detail

std::vector<Status> Client::put_many(std::span<const NamedBytes> blocks,
                                     const PutOptions& options) const {
  std::vector<Status> results;
  results.reserve(blocks.size());
  const auto session = attachment_->session();
  const Status failure =
      session ? detail::put_all(**session, blocks, options, results) : session.status();
  results.resize(blocks.size(), failure);
  return results;
}

}  // namespace spillway
