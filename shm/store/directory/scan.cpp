#include "shm/store/directory/scan.hpp"

#include <sys/mman.h>

#include <vector>

#include "shm/store/expiry/expiry.hpp"
#include "shm/store/rows/bucket.hpp"
#include "shm/store/stash/closing.hpp"

namespace spillway::store {
namespace {

constexpr Id kRowsAtOnce = 1U << 18U;

class Census {
 public:
  Census(const Segment& segment, Pages pages, const std::function<bool(const Found&)>& visit)
      : segment_(segment), pages_(pages), visit_(visit) {}

  // Rows are read in order, which is many times faster than by their chains. But a replacement may
  // take a name to a row that has been passed. It then raises the version of the name's bucket
  // before it hides the old row.
  Status run() {
    const std::uint32_t buckets = bucket_shape(segment_).count();
    if (Status mapped = segment_.catch_up(); !mapped) return mapped;
    std::vector<std::uint32_t> versions(buckets);
    for (std::uint32_t index = 0; index < buckets; ++index) versions[index] = version_of(index);
    visit_rows();
    for (std::uint32_t index = 0; index < bucket_shape(segment_).count(); ++index) {
      if (index < buckets && version_of(index) == versions[index]) continue;
      while (!visit_chain(index)) {
        if (Status mapped = segment_.catch_up(); !mapped) return mapped;
      }
    }
    return {};
  }

 private:
  // Of the run that ends before `row`, if one does.
  template <typename Row>
  void let_go(const Row* table, Id row) const {
    if (pages_ == Pages::kKeep || row % kRowsAtOnce != 0 || row == 0) return;
    ::madvise(const_cast<Row*>(table + row - kRowsAtOnce), sizeof(Row) * kRowsAtOnce,
              MADV_DONTNEED);
  }

  std::uint32_t version_of(std::uint32_t index) const {
    let_go(segment_.buckets, index);
    return Bucket{segment_.buckets[index].load()}.version();
  }

  void visit_row(Id id) const {
    for (;;) {
      const Found found{id, state_of(segment_, id)};
      if (!found.state.has(BlockState::kVisible)) return;
      if (has_expired(segment_, found) ? unchanged(segment_, found) : visit_(found)) return;
    }
  }

  void visit_rows() const {
    for (Id id = segment::kFirstBlockRow;
         id <= segment_.control.blocks.high_water && segment_.reaches(Table::kBlocks, id); ++id) {
      let_go(segment_.keys, id);
      let_go(segment_.entries, id);
      let_go(segment_.eviction_flags, id);
      visit_row(id);
    }
  }

  // False if it must be done again.
  bool visit_chain(std::uint32_t index) const {
    if (!segment_.reaches(Table::kBuckets, index)) return false;
    const Bucket head{segment_.buckets[index].load()};
    for (Id id = head.first(); id != kNil;) {
      if (!segment_.reaches(Table::kBlocks, id)) return false;
      visit_row(id);
      id = segment_.keys[id].next.load();
      if (segment_.buckets[index].load() != head.word) return false;
    }
    return true;
  }

  const Segment& segment_;
  Pages pages_;
  const std::function<bool(const Found&)>& visit_;
};

}  // namespace

Status visit_sealed_blocks(const Segment& segment, Pages pages,
                           const std::function<bool(const Found&)>& visit) {
  return Census(segment, pages, visit).run();
}

std::uint64_t count_sealed_blocks(const Segment& segment) {
  std::uint32_t count = segment.control.sealed_blocks;
  for_each_stash(segment.control.open_stashes, [&](std::size_t index) {
    for (segment::GroupTallies& row : segment.control.stashes[index].groups)
      count += static_cast<std::uint32_t>(row.unfolded(segment::Tally::kSealedBlocks));
  });
  return static_cast<std::uint64_t>(std::max(static_cast<std::int32_t>(count), 0));
}

}  // namespace spillway::store
