#include <algorithm>
#include <thread>

#include "iouring/verify.hpp"
#include "shm/coordinator/admin/admin.hpp"
#include "shm/coordinator/admin/checker_slot.hpp"
#include "shm/store/audit/audit.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/disk/jobs.hpp"

namespace spillway::coordinator {
namespace {

bool is_spilled(const segment::BlockEntry& entry) {
  return entry.phase() == store::Phase::kSealed && entry.copy() == store::Copy::kPresent;
}

// Verifies the disk copies in the order in which they lie in their files. A pass over the directory
// lists only so many, and their names are fetched a few at a time, which bounds the memory.
class DiskCheck {
 public:
  DiskCheck(store::Lock& lock, Timeout timeout, std::size_t copies_per_pass, CheckReport& report,
            const std::function<void(double)>& on_progress)
      : lock_(lock),
        wait_limit_{timeout},
        copies_per_pass_(copies_per_pass),
        report_(report),
        on_progress_(on_progress),
        verifier_(lock.segment.preamble.spill_directories(),
                  lock.segment.shape.spill_sub_directories) {}

  // Starts with the lock, and ends without.
  Status run() {
    for (;;) {
      if (Status listed = list_next(); !listed) return listed;
      for (std::size_t at = 0; at < listed_.size(); at += kNamesPerLockHold) {
        if (Status verified = verify_from(at); !verified) return verified;
      }
      if (listed_.size() < copies_per_pass_) return {};
      done_until_ = listed_.back().position;
      if (Status acquired = lock_.acquire(wait_limit_); !acquired) return acquired;
    }
  }

 private:
  static constexpr std::size_t kNamesPerLockHold = store::Lock::kWorkPerLockHold;
  static constexpr std::uint64_t kWorkPerCopy = kKiB;  // Beside its bytes.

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
        if (first_pass) {
          last_position_ = std::max(last_position_, position);
          work_ += kWorkPerCopy + lock_.segment.keys[id].extent.length();
        }
        if (position > done_until_ && position <= last_position_)
          listed_.push_back({position, entry.disk_length, id});
      }
      if (listed_.size() == 2 * copies_per_pass_) {
        lock_.release();
        keep_the_first();
        if (Status acquired = lock_.acquire(wait_limit_); !acquired) return acquired;
      }
      if (Status paced = lock_.pace(wait_limit_, id % 8 == 0 ? 1 : 0); !paced) return paced;
    }
    lock_.release();
    keep_the_first();
    std::ranges::sort(listed_, {}, &Listed::position);
    return {};
  }

  Status verify_from(std::size_t first) {
    const auto blocks =
        std::span(listed_).subspan(first, std::min(kNamesPerLockHold, listed_.size() - first));
    if (Status acquired = lock_.acquire(wait_limit_); !acquired) return acquired;
    for (std::size_t at = 0; at < blocks.size(); ++at) {
      names_[at].clear();
      const segment::BlockEntry& entry = lock_.entry(blocks[at].id);
      if (!is_spilled(entry)) continue;
      now_[at] = {position_of(entry), entry.disk_length, blocks[at].id};
      store::append_name(lock_.segment, blocks[at].id, names_[at]);
      sizes_[at] = lock_.segment.keys[blocks[at].id].extent.length();
    }
    lock_.release();
    for (std::size_t at = 0; at < blocks.size(); ++at) {
      if (names_[at].empty()) continue;
      const Status verified = now_[at].position == blocks[at].position
                                  ? verify_in_order(now_[at], names_[at], sizes_[at])
                                  : verify_repacked(now_[at], names_[at], sizes_[at]);
      if (Status judged = judge(now_[at], names_[at], sizes_[at], verified); !judged) return judged;
    }
    return {};
  }

  Status verify_in_order(const Listed& block, const std::string& name, std::uint64_t size) {
    if (block.position > last_in_file_.position) {
      last_in_file_ = *std::prev(
          std::ranges::upper_bound(listed_, block.position | UINT32_MAX, {}, &Listed::position));
    }
    const iouring::Location last = last_in_file_.copy();
    return verifier_.verify(block.copy(), name, size, last.offset + last.length,
                            [this](std::uint64_t bytes) { note_work(bytes); });
  }

  // It was written after the listing, so nothing that was read ahead may stand for it.
  Status verify_repacked(const Listed& block, const std::string& name, std::uint64_t size) {
    if (!late_verifier_) {
      late_verifier_.emplace(lock_.segment.preamble.spill_directories(),
                             lock_.segment.shape.spill_sub_directories);
    }
    note_work(size);
    return late_verifier_->verify(block.copy(), name, size);
  }

  void note_work(std::uint64_t bytes) {
    work_done_ += bytes;
    if (on_progress_)
      on_progress_(static_cast<double>(work_done_) /
                   static_cast<double>(std::max(work_, work_done_)));
  }

  Status judge(const Listed& block, const std::string& name, std::uint64_t size,
               const Status& verified) {
    ++report_.disk_copies;
    report_.disk_bytes += size;
    note_work(kWorkPerCopy);
    if (verified) return {};
    // It is no fault if the block was removed or repacked while we read.
    if (Status acquired = lock_.acquire(wait_limit_); !acquired) return acquired;
    const bool damaged = is_still_there(block);
    lock_.release();
    if (damaged)
      report_.problems.push_back("block " + store::quote_name(name) + ": " + verified.message());
    return {};
  }

  store::Lock& lock_;
  const segment::WaitLimit wait_limit_;
  const std::size_t copies_per_pass_;
  CheckReport& report_;
  const std::function<void(double)>& on_progress_;
  std::uint64_t work_ = 0;
  std::uint64_t work_done_ = 0;
  iouring::CopyVerifier verifier_;
  std::optional<iouring::CopyVerifier> late_verifier_;
  std::vector<Listed> listed_;
  Listed last_in_file_{};
  std::uint64_t done_until_ = 0;
  std::uint64_t last_position_ = 0;  // At the start, so that a busy store cannot keep us going.
  std::array<std::string, kNamesPerLockHold> names_;  // Empty for a block that has gone.
  std::array<std::uint64_t, kNamesPerLockHold> sizes_{};
  std::array<Listed, kNamesPerLockHold> now_{};
};

}  // namespace

Result<CheckReport> check_store(std::string_view store, Timeout timeout,
                                std::size_t copies_per_pass,
                                const std::function<void(double)>& on_progress) {
  const auto opened = segment::Segment::open(store);
  if (!opened) return opened.status();
  const segment::Segment& segment = **opened;
  const auto slot_lock = take_checker_slot(segment, timeout);
  if (!slot_lock) return slot_lock.status();
  slot_lock->introduce(segment);

  CheckReport report;
  store::Lock locked(segment, slot_lock->tenure());
  if (Status acquired = locked.acquire({timeout}); !acquired) return acquired;
  Result<store::Audit> audit = store::audit(locked, {timeout});
  if (!audit) return audit.status();
  report.problems = std::move(audit->problems);
  report.totals_checked = audit->totals_checked;
  if (!report.problems.empty()) return report;
  if (Status checked = DiskCheck(locked, timeout, copies_per_pass, report, on_progress).run();
      !checked)
    return checked;
  return report;
}

}  // namespace spillway::coordinator
