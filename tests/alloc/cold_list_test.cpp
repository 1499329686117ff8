#include "alloc/cold_list.hpp"

#include <algorithm>
#include <memory>
#include <random>

#include "tests/alloc/property.hpp"
#include "tests/support/tamper.hpp"

namespace spillway::testing {
namespace {

using alloc::EvictionFlags;

class UseModel {
 public:
  UseModel(alloc::Id rows, std::uint64_t seed)
      : random_(seed), stamps_(rows), eviction_flags_(rows) {
    for (alloc::Id id = 1; id < rows; ++id) {
      const auto group = static_cast<std::uint32_t>(1 + random_() % 3);
      Tamper::set(eviction_flags_[id], group << EvictionFlags::kGroupShift | (random_() % 4));
      touch(id);
    }
    for (alloc::Id left = rows / 2; left > 0; --left) touch(any_row());
  }

  alloc::Id rows() const { return static_cast<alloc::Id>(stamps_.size()); }
  alloc::Id any_row() { return static_cast<alloc::Id>(1 + random_() % (rows() - 1)); }
  alloc::UseColumns columns() const { return {stamps_.data(), eviction_flags_.data()}; }
  void touch(alloc::Id id) { stamps_[id] = ++now; }
  void stamp(alloc::Id id, std::uint64_t stamp) { stamps_[id] = stamp; }
  void toggle_candidate(alloc::Id id) {
    Tamper::set(eviction_flags_[id], eviction_flags_[id] ^ EvictionFlags::kCandidate);
  }

  std::vector<alloc::Id> coldest(alloc::Filter filter, std::size_t count) const {
    std::vector<alloc::Id> ids;
    for (alloc::Id id = 1; id < rows(); ++id) {
      if (filter.admits(eviction_flags_[id])) ids.push_back(id);
    }
    std::ranges::sort(ids, {}, [&](alloc::Id id) { return stamps_[id].load(); });
    ids.resize(std::min(ids.size(), count));
    return ids;
  }

  std::uint64_t now = 0;

 private:
  std::mt19937_64 random_;
  std::vector<std::atomic<std::uint64_t>> stamps_;
  std::vector<alloc::Logged<std::uint32_t>> eviction_flags_;
};

TEST(ColdList, ASelectionIsTheStartOfTheTrueOrder) {
  EXPECT_TRUE(holds([] {
    const UseModel model(static_cast<alloc::Id>(any_of_range(2, 3000)), any_of_range(0, 1000));
    const alloc::Filter filter{EvictionFlags::kCandidate,
                               static_cast<alloc::Id>(any_of_range(0, 3))};
    const std::size_t wanted = any_of_range(1, 400);
    const alloc::ColdBlocks cold = select_coldest(model.columns(), model.rows(), filter, wanted);
    RC_ASSERT(cold.ids.size() <= wanted);
    RC_ASSERT(cold.ids == model.coldest(filter, cold.ids.size()));
    RC_ASSERT(cold.ids.empty() == model.coldest(filter, 1).empty());
    const auto one_more = model.coldest(filter, cold.ids.size() + 1);
    RC_ASSERT(one_more == cold.ids || model.columns().stamp(one_more.back()) > cold.horizon);
  }));
}

TEST(ColdList, ABlockWhoseStampWasOnItsWayIsNotCold) {
  UseModel model(200, 1);
  const auto list = std::make_unique<alloc::ColdList>();
  const alloc::Filter filter{EvictionFlags::kCandidate, alloc::kNil};
  const std::uint64_t late = ++model.now;
  list->fill(filter, select_coldest(model.columns(), model.rows(), filter, 200), ++model.now, 0);
  const alloc::Id first = list->ids[list->head];
  ASSERT_TRUE(list->still_cold(model.columns(), first));
  model.stamp(first, late);
  EXPECT_FALSE(list->still_cold(model.columns(), first));
}

TEST(ColdList, StaysTheStartOfTheTrueOrderAsBlocksAreUsedPinnedAndUnpinned) {
  std::size_t compared = 0;
  EXPECT_TRUE(holds([&] {
    UseModel model(200, any_of_range(0, 1000));
    const alloc::Filter filter{EvictionFlags::kCandidate, alloc::kNil};
    const auto list = std::make_unique<alloc::ColdList>();
    const auto returns = std::make_unique<alloc::Returns>();
    list->fill(filter, select_coldest(model.columns(), model.rows(), filter, 30), model.now, 0);
    for (int step = 0; step < 40; ++step) {
      model.touch(model.any_row());
      const alloc::Id toggled = model.any_row();
      model.toggle_candidate(toggled);
      returns->add(toggled);
      list->take_in(*returns, model.columns());

      std::vector<alloc::Id> listed;
      for (std::uint32_t at = list->head; at < list->end; ++at) {
        if (list->still_cold(model.columns(), list->ids[at])) listed.push_back(list->ids[at]);
      }
      RC_ASSERT(listed == model.coldest(filter, listed.size()));
      compared += listed.size();
    }
    returns->void_all_lists();
    list->take_in(*returns, model.columns());
    RC_ASSERT(list->head == list->end);
  }));
  EXPECT_GT(compared, 50'000U);
}

}  // namespace
}  // namespace spillway::testing
