#include "alloc/extents.hpp"

#include <cstring>
#include <map>
#include <memory>

#include "alloc/compaction_plan.hpp"
#include "alloc/sizing.hpp"
#include "tests/alloc/property.hpp"
#include "tests/support/tamper.hpp"

namespace spillway::testing {
namespace {

using alloc::Id;
using alloc::kNil;

// A pool without its bytes, with the ledger's one rule: charges add up to at most `unified`.
class PoolModel {
 public:
  explicit PoolModel(std::uint64_t unified)
      : size_(alloc::carve_up({.on_heap = 0, .off_heap = unified})->pools[1]) {
    books_->slab.backed = books_->table.size() - 1;
    extents.format(txn, 0, size_.arena());
    txn.commit();
  }

  std::uint64_t free() const { return size_.unified - charged_; }
  Id any_owner() const {
    return std::next(owned.begin(), static_cast<std::ptrdiff_t>(any_of_range(0, owned.size())))
        ->first;
  }

  // Returns whether it took compaction.
  bool add(std::uint64_t charge) {
    Id hole = extents.find_hole(charge);
    const bool compacted = hole == kNil;
    if (compacted) hole = make_hole(charge);
    ++last_owner_;
    owned[last_owner_] = extents.allocate_in(txn, hole, charge, last_owner_);
    txn.commit();
    charged_ += charge;
    return compacted;
  }

  void grow(Id owner, std::uint64_t charge) {
    Id& extent = owned.at(owner);
    charged_ += charge - extents[extent].size;
    if (const auto in_place = survey().plan_growth(extent, charge)) {
      carry_out(*in_place);
      RC_ASSERT(extents.extend(txn, extent, charge));
    } else {
      RC_ASSERT(extents[extent].size < alloc::kLargeBlock);
      const Id moved = extents.allocate_in(txn, make_hole(charge), charge, owner);
      extents.free(txn, std::exchange(extent, moved));
    }
    txn.commit();
  }

  void remove(Id owner) {
    charged_ -= extents[owned.at(owner)].size;
    extents.free(txn, owned.at(owner));
    txn.commit();
    owned.erase(owner);
  }

  void verify() const {
    std::uint64_t end = 0;
    std::uint64_t used = 0;
    std::uint32_t count = 0;
    for (Id id = extents.lowest(); id != kNil; id = extents[id].by_address.next, ++count) {
      const alloc::Extent& extent = extents[id];
      RC_ASSERT(extent.start == end);
      end = extent.end();
      if (extent.is_hole()) {
        RC_ASSERT(extents.hole_above(id) == kNil);
        continue;
      }
      RC_ASSERT(owned.at(extent.owner) == id);
      RC_ASSERT(extent.start % alloc::alignment_for(extent.size) == 0U);
      used += extent.size;
    }
    RC_ASSERT(end == size_.arena());
    RC_ASSERT(used == charged_);
    RC_ASSERT(count == books_->slab.used);
  }

  // All that a rollback must restore.
  std::string snapshot() const {
    return {reinterpret_cast<const char*>(books_.get()), offsetof(Books, journal)};
  }
  void roll_back() {
    books_->journal.recover();
    txn = Tamper::transaction(books_->journal);
  }

 private:
  struct Books {
    alloc::Arena arena;
    alloc::Slab slab;
    std::array<alloc::Extent, 2048> table;
    alloc::Journal journal;
  };

  alloc::ArenaSurvey survey() const {
    return {extents, [](Id) { return true; }};
  }

  Id make_hole(std::uint64_t charge) {
    const auto plan = survey().plan_hole(charge);
    RC_ASSERT(plan.has_value());
    carry_out(*plan);
    const auto after = survey().plan_hole(charge);
    RC_ASSERT(after.has_value() && after->hole != kNil);
    return after->hole;
  }

  void carry_out(const alloc::CompactionPlan& plan) {
    for (const alloc::Slide& slide : plan.slides) {
      const Id id = owned.at(slide.owner);
      const Id hole = slide.upward ? extents.hole_above(id) : extents.hole_below(id);
      if (hole == kNil) continue;
      const std::uint64_t size = extents[id].size;
      const std::uint64_t to = alloc::slide_target(extents[id], extents[hole]);
      extents.absorb(txn, id, hole);
      extents.trim(txn, id, to, size);
      txn.commit();
    }
  }

  alloc::PoolSize size_;
  std::unique_ptr<Books> books_ = std::make_unique<Books>();
  std::uint64_t charged_ = 0;
  Id last_owner_ = 0;

 public:
  alloc::Transaction txn = Tamper::transaction(books_->journal);
  alloc::ExtentAllocator extents{books_->arena, books_->slab, books_->table.data()};
  std::map<Id, Id> owned;
};

// Tiny, around the step to page alignment, and large.
std::uint64_t any_charge() {
  const std::array<std::uint64_t, 4> limits{300, 70 * kKiB, 70 * kKiB, 900 * kKiB};
  const std::uint64_t limit = limits[any_of_range(0, limits.size())];
  return alloc::charge_for(any_of_range(limit * 7 / 8, limit));
}

TEST(Extents, WhateverTheLedgerAdmitsFits) {
  int compactions = 0;
  EXPECT_TRUE(holds([&] {
    PoolModel pool(any_of_range(kMiB, 6 * kMiB));
    for (int step = 0; step < 150; ++step) {
      const std::uint64_t charge = any_charge();
      while (charge > pool.free()) pool.remove(pool.any_owner());
      compactions += pool.add(charge) ? 1 : 0;
      pool.verify();
    }
  }));
  EXPECT_GT(compactions, 100);
}

TEST(Extents, ABlockCanGrowIntoAllThatIsFree) {
  EXPECT_TRUE(holds([] {
    PoolModel pool(any_of_range(2 * kMiB, 6 * kMiB));
    for (std::uint64_t charge = any_charge(); charge <= pool.free(); charge = any_charge())
      pool.add(charge);
    for (std::size_t left = pool.owned.size() / 2; left > 0; --left) pool.remove(pool.any_owner());
    const Id owner = pool.any_owner();
    const std::uint64_t size = pool.extents[pool.owned.at(owner)].size;
    const std::uint64_t grown = alloc::round_down(size + pool.free(), alloc::kPageSize);
    RC_PRE(grown > size);
    pool.grow(owner, grown);
    pool.verify();
  }));
}

TEST(Extents, ARollbackRestoresEveryByte) {
  EXPECT_TRUE(holds([] {
    PoolModel pool(4 * kMiB);
    for (std::uint64_t charge = any_charge(); charge <= pool.free(); charge = any_charge())
      pool.add(charge);
    const std::string before = pool.snapshot();
    for (const auto& [owner, extent] : pool.owned) {
      if (owner % 3 != 0) pool.extents.free(pool.txn, extent);
    }
    pool.extents.allocate_in(pool.txn, pool.extents.find_hole(64), 64, 9999);
    RC_ASSERT(pool.snapshot() != before);
    pool.roll_back();
    RC_ASSERT(pool.snapshot() == before);
  }));
}

TEST(Extents, CompactionMovesTheCheapestRunAndNeverAFixedBlock) {
  PoolModel pool(16 * kMiB);
  for (const std::uint64_t mebibytes : {2, 5, 2, 1, 2, 4}) pool.add(mebibytes * kMiB);
  for (const Id owner : {1, 3, 5}) pool.remove(owner);

  const auto cheapest =
      alloc::ArenaSurvey(pool.extents, [](Id) { return true; }).plan_hole(3 * kMiB);
  EXPECT_EQ(cheapest.value().bytes_moved, kMiB);
  const auto around =
      alloc::ArenaSurvey(pool.extents, [](Id owner) { return owner != 4; }).plan_hole(3 * kMiB);
  EXPECT_EQ(around.value().bytes_moved, 4 * kMiB);

  const alloc::ArenaSurvey fixed(pool.extents, [](Id) { return false; });
  EXPECT_FALSE(fixed.plan_hole(3 * kMiB).has_value());
  EXPECT_EQ(fixed.fragmentation().immovable, 10 * kMiB);
  EXPECT_EQ(fixed.fragmentation().largest_hole, 2 * kMiB);
}

}  // namespace
}  // namespace spillway::testing
