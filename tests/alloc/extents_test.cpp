#include "alloc/extents.hpp"

#include <map>
#include <memory>

#include "alloc/clear_ranges.hpp"
#include "tests/alloc/property.hpp"
#include "tests/support/tamper.hpp"

namespace spillway::testing {
namespace {

using alloc::Id;
using alloc::kNil;

// A pool without its bytes, beside a plain map of what is where.
class PoolModel {
 public:
  static constexpr Id kBottom = 1;
  static constexpr Id kTop = 2;
  static constexpr std::uint64_t kSize = 4 * kMiB;

  explicit PoolModel(std::uint64_t zone = 0) {
    extents.format(txn, kBottom, kTop, {0, kSize}, zone);
    txn.commit();
  }

  Id any_extent() const {
    return std::next(placed.begin(), static_cast<std::ptrdiff_t>(any_of_range(0, placed.size())))
        ->first;
  }

  Id add(std::uint64_t size) {
    const Id upper = extents.find_hole(size);
    if (upper == kNil) return kNil;
    const Id id = ++last_;
    txn.init(metadata_->extents[id].measure, alloc::Extent::of_size(size));
    extents.insert(txn, id, upper);
    placed[id] = extents[id].range();
    return id;
  }

  void add_several(std::size_t count, std::uint64_t size) {
    const Id upper = extents.find_hole(count * size);
    if (upper == kNil) return;
    extents.insert_all(txn, count, size, upper, [&](std::size_t, std::uint64_t start) {
      placed[++last_] = {start, start + size};
      return last_;
    });
  }

  void remove(Id id) {
    extents.remove(txn, id);
    placed.erase(id);
  }

  void slide(Id id, bool upward) {
    const std::uint64_t to = extents.slide_target(id, upward);
    placed[id] = {to, to + placed[id].size()};
    extents.adjust(txn, id, to, extents[id].measure);
  }

  void move(Id id) {
    const Id keeper = add(placed[id].size());
    if (keeper == kNil) return;
    txn.commit();
    extents.succeed(txn, id, keeper);
    placed[id] = placed.extract(keeper).mapped();
  }

  void verify() const {
    std::map<Id, std::size_t> holes;
    std::size_t count = 0;
    for (Id id = extents.above(kBottom);; id = extents.above(id), ++count) {
      const alloc::Range hole = extents.hole_below(id);
      RC_ASSERT(hole.start <= hole.end && extents.above(extents.below(id)) == id);
      if (hole.size() != 0) {
        const std::uint64_t lower = extents[extents.below(id)].size();
        const bool follows_small =
            metadata_->arena.zone != 0 && lower != 0 && lower < alloc::kLargeBlock;
        holes[id] = alloc::ExtentAllocator::bin_of(hole.size()) +
                    (follows_small ? alloc::Arena::kSizeBins : 0);
      }
      if (id == kTop) break;
      RC_ASSERT(extents[id].start == placed.at(id).start && extents[id].end() == placed.at(id).end);
      RC_ASSERT(extents[id].start % alloc::alignment_for(extents[id].size()) == 0U);
    }
    RC_ASSERT(count == placed.size());
    std::map<Id, std::size_t> binned;
    for (std::size_t bin = 0; bin < alloc::Arena::kBins; ++bin) {
      const Id first = metadata_->arena.bins[bin];
      RC_ASSERT((metadata_->arena.occupied[bin / 64] >> (bin % 64) & 1U) ==
                (first == kNil ? 0U : 1U));
      for (Id id = first; id != kNil; id = metadata_->links[id].in_bin.next) binned[id] = bin;
    }
    RC_ASSERT(binned == holes);
  }

  void reserved(alloc::Range range) {
    txn.set(metadata_->arena.reserved_start, range.start);
    txn.set(metadata_->arena.reserved_end, range.end);
  }
  void roll_back() {
    metadata_->journal.recover();
    txn = Tamper::transaction(metadata_->journal);
  }

 private:
  struct Metadata {
    alloc::Arena arena;
    std::array<alloc::Extent, 1024> extents;
    std::array<alloc::ExtentLinks, 1024> links;
    alloc::Journal journal;
  };

  std::unique_ptr<Metadata> metadata_ = std::make_unique<Metadata>();
  Id last_ = kTop;

 public:
  alloc::Transaction txn = Tamper::transaction(metadata_->journal);
  alloc::ExtentAllocator extents{metadata_->arena,
                                 {metadata_->extents.data(), metadata_->extents[0]},
                                 {metadata_->links.data(), metadata_->links[0]}};
  std::map<Id, alloc::Range> placed;
};

// Tiny, around the step to page alignment, and large.
std::uint64_t any_charge() {
  const std::array<std::uint64_t, 4> limits{300, 70 * kKiB, 70 * kKiB, 900 * kKiB};
  const std::uint64_t limit = limits[any_of_range(0, limits.size())];
  return alloc::charge_for(any_of_range(limit * 7 / 8, limit));
}

TEST(Extents, StayApartWithEveryHoleInItsBinWhetherAStepCommitsOrRollsBack) {
  EXPECT_TRUE(holds([] {
    PoolModel pool(any_of_range(0, 4) * alloc::kLargeBlock);
    for (int step = 0; step < 80; ++step) {
      const auto before = pool.placed;
      const std::uint64_t choice = pool.placed.empty() ? 0 : any_of_range(0, 8);
      if (choice < 4) pool.add(any_charge());
      if (choice == 4) pool.remove(pool.any_extent());
      if (choice == 5) pool.slide(pool.any_extent(), any_of_range(0, 2) == 0);
      if (choice == 6) pool.add_several(any_of_range(1, 5), 64 * any_of_range(1, 40));
      if (choice == 7) pool.move(pool.any_extent());
      if (choice != 7 && any_of_range(0, 4) == 0) {
        pool.roll_back();
        pool.placed = before;
      }
      pool.txn.commit();
      pool.verify();
    }
  }));
}

TEST(Extents, SmallOnesKeepTogetherAndEitherKindTakesAnyHoleRatherThanNone) {
  PoolModel pool(alloc::kLargeBlock);
  const auto add = [&](std::uint64_t size) {
    const Id id = pool.add(size);
    pool.txn.commit();
    return id;
  };
  std::vector<Id> large;
  for (int round = 0; round < 20; ++round) {
    large.push_back(add(100 * kKiB));
    for (int small = 0; small < 10; ++small)
      EXPECT_GE(pool.placed.at(add(kKiB)).start, PoolModel::kSize - 256 * kKiB);
  }
  for (const Id id : large) {
    pool.remove(id);
    pool.txn.commit();
  }
  EXPECT_NE(add(PoolModel::kSize - 256 * kKiB), kNil);
  for (int small = 0; small < 56; ++small) EXPECT_NE(add(kKiB), kNil);
  EXPECT_EQ(add(64), kNil);
}

TEST(Extents, NoHoleInTheReservedRangeIsHandedOut) {
  PoolModel pool;
  const Id first = pool.add(kMiB);
  pool.add(3 * kMiB - 64 * kKiB);
  pool.remove(first);
  pool.reserved({kMiB - 64, 2 * kMiB});
  EXPECT_EQ(pool.extents.find_hole(128 * kKiB), kNil);
  EXPECT_EQ(pool.extents.find_hole(64), PoolModel::kTop);
  pool.reserved({});
  EXPECT_NE(pool.extents.find_hole(128 * kKiB), kNil);
}

TEST(Extents, AMeasureKeepsBothTheLengthAndTheCharge) {
  alloc::Extent extent{};
  for (const std::uint64_t length :
       {0UL, 1UL, 64UL, 64 * kKiB - 63, 64 * kKiB + 1, alloc::kMaxSize - 1}) {
    Tamper::set(extent.measure, alloc::Extent::for_payload(length));
    EXPECT_EQ(extent.length(), length);
    EXPECT_EQ(extent.size(), alloc::charge_for(length));
  }
}

TEST(ClearRanges, AreThoseBetweenObstaclesThatFitTheLongestFirst) {
  const std::vector<alloc::Obstacle> obstacles{{{2 * kMiB, 3 * kMiB}, 7, true},
                                               {{4 * kMiB, 4 * kMiB + 64}, 8, false}};
  const auto ceilings = [&](alloc::Heed heed, std::uint64_t size) {
    std::vector<Id> ids;
    for (const auto& clear : alloc::clear_ranges({{0, 8 * kMiB}, 2}, obstacles, heed, size))
      ids.push_back(clear.ceiling);
    return ids;
  };
  EXPECT_EQ(ceilings(alloc::Heed::kAll, kMiB), (std::vector<Id>{2, 7, 8}));
  EXPECT_EQ(ceilings(alloc::Heed::kAll, 4 * kMiB - 4 * kKiB), std::vector<Id>{2});
  EXPECT_EQ(ceilings(alloc::Heed::kAll, 4 * kMiB), std::vector<Id>());
  EXPECT_EQ(ceilings(alloc::Heed::kLasting, 5 * kMiB), std::vector<Id>{2});
}

}  // namespace
}  // namespace spillway::testing
