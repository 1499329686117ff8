#include <algorithm>
#include <thread>

#include "iouring/verify.hpp"
#include "shm/coordinator/admin.hpp"
#include "shm/store/audit.hpp"
#include "shm/store/directory.hpp"
#include "shm/store/jobs.hpp"

namespace spillway::coordinator {
namespace {

Result<segment::SlotLease> take_checker_slot(const segment::Segment& segment, Timeout timeout) {
  for (const segment::Deadline deadline({timeout});;) {
    auto lease = segment::SlotLease::try_take(segment, segment::kCheckerSlot);
    if (!lease) return lease.status();
    if (lease->has_value()) return std::move(**lease);
    if (deadline.passed()) return deadline.timed_out("another check of this store to end");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

bool is_spilled(const segment::BlockEntry& entry) {
  return entry.phase() == store::Phase::kSealed && entry.copy() == store::Copy::kPresent;
}

// Verifies the disk copies in the order in which they lie in their files. A pass over the directory
// lists only so many, and their names are fetched a few at a time, which bounds the memory.
class DiskCheck {
 public:
  DiskCheck(store::Lock& lock, Timeout timeout, std::size_t copies_per_pass, CheckReport& report)
      : lock_(lock),
        patience_{timeout},
        copies_per_pass_(copies_per_pass),
        report_(report),
        verifier_(lock.segment.preamble.spill_directories(),
                  lock.segment.shape.spill_sub_directories) {}

  // Starts with the lock, and ends without.
  Status run() {
    for (;;) {
      if (Status listed = list_next(); !listed) return listed;
      for (std::size_t at = 0; at < listed_.size(); at += kNamesPerHold) {
        if (Status verified = verify_from(at); !verified) return verified;
      }
      if (listed_.size() < copies_per_pass_) return {};
      done_until_ = listed_.back().position;
      if (Status acquired = lock_.acquire(patience_); !acquired) return acquired;
    }
  }

 private:
  static constexpr std::size_t kNamesPerHold = store::Lock::kWorkPerHold;

  struct Listed {
    std::uint64_t position;  // The file above the offset.
    std::uint32_t length;
    store::Id id;

    iouring::Location copy() const {
      return {static_cast<std::uint32_t>(position >> 32U), position & UINT32_MAX, length};
    }
  };

  static std::uint64_t position_of(const segment::BlockEntry& entry) {
    return std::uint64_t{entry.disk_file} << 32U | entry.disk_offset;
  }
  bool is_still_there(const Listed& block) const {
    return is_spilled(lock_.entry(block.id)) &&
           store::disk_copy_of(lock_.entry(block.id)) == block.copy();
  }

  void keep_the_first() {
    if (listed_.size() <= copies_per_pass_) return;
    const auto end = listed_.begin() + static_cast<std::ptrdiff_t>(copies_per_pass_);
    std::ranges::nth_element(listed_, end, {}, &Listed::position);
    listed_.erase(end, listed_.end());
  }

  Status list_next() {
    const bool first_pass = done_until_ == 0;
    const store::Id last_row = lock_.control.blocks.high_water;
    listed_.clear();
    listed_.reserve(std::min<std::size_t>(2 * copies_per_pass_, last_row));
    for (store::Id id = segment::kFirstBlockRow; id <= last_row; ++id) {
      const segment::BlockEntry& entry = lock_.entry(id);
      if (first_pass && entry.phase() == store::Phase::kSealed) ++report_.blocks;
      if (is_spilled(entry)) {
        const std::uint64_t position = position_of(entry);
        if (first_pass) last_position_ = std::max(last_position_, position);
        if (position > done_until_ && position <= last_position_)
          listed_.push_back({position, entry.disk_length, id});
      }
      if (listed_.size() == 2 * copies_per_pass_) {
        lock_.release();
        keep_the_first();
        if (Status acquired = lock_.acquire(patience_); !acquired) return acquired;
      }
      if (Status paced = lock_.pace(patience_, id % 8 == 0 ? 1 : 0); !paced) return paced;
    }
    lock_.release();
    keep_the_first();
    std::ranges::sort(listed_, {}, &Listed::position);
    return {};
  }

  Status verify_from(std::size_t first) {
    const auto blocks =
        std::span(listed_).subspan(first, std::min(kNamesPerHold, listed_.size() - first));
    if (Status acquired = lock_.acquire(patience_); !acquired) return acquired;
    for (std::size_t at = 0; at < blocks.size(); ++at) {
      names_[at].clear();
      if (!is_still_there(blocks[at])) continue;
      store::append_name(lock_.segment, blocks[at].id, names_[at]);
      sizes_[at] = lock_.segment.keys[blocks[at].id].extent.length();
    }
    lock_.release();
    for (std::size_t at = 0; at < blocks.size(); ++at) {
      if (names_[at].empty()) continue;
      if (Status judged = verify(blocks[at], names_[at], sizes_[at]); !judged) return judged;
    }
    return {};
  }

  Status verify(const Listed& block, const std::string& name, std::uint64_t size) {
    if (block.position > last_in_file_.position) {
      last_in_file_ = *std::prev(
          std::ranges::upper_bound(listed_, block.position | UINT32_MAX, {}, &Listed::position));
    }
    const iouring::Location last = last_in_file_.copy();
    const Status verified = verifier_.verify(block.copy(), name, size, last.offset + last.length);
    ++report_.disk_copies;
    report_.disk_bytes += size;
    if (verified) return {};
    // It is no fault if the block was removed while we read.
    if (Status acquired = lock_.acquire(patience_); !acquired) return acquired;
    const bool damaged = is_still_there(block);
    lock_.release();
    if (damaged)
      report_.problems.push_back("block " + store::quoted(name) + ": " + verified.message());
    return {};
  }

  store::Lock& lock_;
  const segment::Patience patience_;
  const std::size_t copies_per_pass_;
  CheckReport& report_;
  iouring::CopyVerifier verifier_;
  std::vector<Listed> listed_;
  Listed last_in_file_{};
  std::uint64_t done_until_ = 0;
  std::uint64_t last_position_ = 0;  // At the start, so that a busy store cannot keep us going.
  std::array<std::string, kNamesPerHold> names_;  // Empty for a block that has gone.
  std::array<std::uint64_t, kNamesPerHold> sizes_{};
};

}  // namespace

Result<CheckReport> check_store(std::string_view store, Timeout timeout,
                                std::size_t copies_per_pass) {
  const auto opened = segment::Segment::open(store);
  if (!opened) return opened.status();
  const segment::Segment& segment = **opened;
  const auto lease = take_checker_slot(segment, timeout);
  if (!lease) return lease.status();
  lease->introduce(segment);

  CheckReport report;
  store::Lock locked(segment, lease->tenure());
  if (Status acquired = locked.acquire({timeout}); !acquired) return acquired;
  Result<store::Audit> audit = store::audit(locked, {timeout});
  if (!audit) return audit.status();
  report.problems = std::move(audit->problems);
  report.totals_checked = audit->totals_checked;
  if (!report.problems.empty()) return report;
  if (Status checked = DiskCheck(locked, timeout, copies_per_pass, report).run(); !checked)
    return checked;
  return report;
}

}  // namespace spillway::coordinator
