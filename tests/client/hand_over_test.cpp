#include "shm/client/hand_over.hpp"

#include "shm/client/read/copy_on_write.hpp"
#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

using detail::hand_over;
using detail::hand_over_view;
using detail::is_in_block;
using detail::Keeper;
using detail::names_kept;
using detail::take_view;

class HandOver : public ::testing::Test {
 protected:
  void end_keeper() { keeping_.reset(); }
  bool pool_empties() const {
    return eventually([&] {
      const StoreReport report = store_.report();
      return report.on_heap.storage_used + report.on_heap.in_flight == 0 && report.groups.empty();
    });
  }

  const TestStore store_{4 * kMiB};
  const Client client_ = store_.attach();
  std::optional<Client> keeping_ = store_.attach();
  const Keeper keeper_ = detail::become_keeper(*keeping_).value();
};

TEST_F(HandOver, ABlockOutlivesItsSenderButNotItsKeeper) {
  Child sender([&] {
    ASSERT_OK(client_.put("sent", "x", {.owned = true}));
    ASSERT_OK(client_.put("unsent", "y", {.owned = true}));
    ASSERT_OK(hand_over(client_, "sent", keeper_));
  });
  ASSERT_EQ(sender.wait(), 0);
  ASSERT_TRUE(eventually([&] { return !client_.contains("unsent"); }));
  EXPECT_EQ(client_.get("sent")->text(), "x");
  EXPECT_EQ(names_kept(client_, keeper_).value(), std::vector<std::string>{"sent"});

  end_keeper();
  EXPECT_TRUE(pool_empties());
}

TEST_F(HandOver, OnlyAnOwnerCanAndOnlyToTheLiving) {
  ASSERT_OK(client_.put("unowned", "x"));
  ASSERT_OK(client_.put("owned", "x", {.owned = true}));
  EXPECT_EQ(hand_over(client_, "unowned", keeper_).code(), Code::kInvalidArgument);
  EXPECT_EQ(hand_over(store_.attach(), "owned", keeper_).code(), Code::kInvalidArgument);
  EXPECT_EQ(hand_over(client_, "missing", keeper_).code(), Code::kNotFound);

  end_keeper();
  const Client next_in_its_slot = store_.attach();
  EXPECT_EQ(hand_over(client_, "owned", keeper_).code(), Code::kNoStore);
  EXPECT_OK(client_.disown("owned"));
}

TEST_F(HandOver, EachTicketGivesOneViewOfABlockThatWasReplacedMeanwhile) {
  constexpr int kTickets = 40;  // More than a pin cell counts.
  ASSERT_OK(client_.put("block", "first version"));
  for (int index = 0; index < kTickets; ++index) {
    const View view = client_.get("block").value();
    const auto part = view.bytes().subspan(6);
    ASSERT_EQ(hand_over_view(client_, std::to_string(index), part, keeper_).value(), 6);
  }
  ASSERT_OK(client_.put("block", "later edition", {.replace = true}));
  ASSERT_OK(client_.remove("block"));

  for (int index = 0; index < kTickets; ++index) {
    ASSERT_OK(client_.put("over it", "overwritten!!", {.replace = true}));
    EXPECT_EQ(take_view(client_, std::to_string(index), 6, 7, keeper_)->text(), "version");
    EXPECT_EQ(take_view(client_, std::to_string(index), 6, 7, keeper_).code(), Code::kNotFound);
  }
  ASSERT_OK(client_.remove("over it"));
  EXPECT_TRUE(pool_empties());
}

TEST_F(HandOver, ATicketThatIsNeverTakenGoesWithItsKeeper) {
  ASSERT_OK(client_.put("block", "x"));
  ASSERT_OK(hand_over_view(client_, "ticket", client_.get("block")->bytes(), keeper_));
  ASSERT_OK(client_.remove("block"));
  end_keeper();
  EXPECT_TRUE(pool_empties());
}

TEST_F(HandOver, ARangeBeyondTheBlockIsRefused) {
  ASSERT_OK(client_.put("block", "x"));
  ASSERT_OK(hand_over_view(client_, "ticket", client_.get("block")->bytes(), keeper_));
  EXPECT_EQ(take_view(client_, "ticket", 1, 1, keeper_).code(), Code::kInvalidArgument);
}

TEST_F(HandOver, OnlyPagesThatWereNotWrittenAreTheBlocks) {
  const std::vector<std::byte> bytes = pattern(kMiB, 1);
  ASSERT_OK(client_.put("block", bytes));
  const View view = client_.get("block").value();
  const auto mapping = detail::CopyOnWrite::map(view);
  const std::span<std::byte> own = mapping->bytes();
  ASSERT_TRUE(std::ranges::equal(own, bytes));
  EXPECT_TRUE(is_in_block(client_, own));

  own.back() = ~own.back();
  EXPECT_FALSE(is_in_block(client_, own));
  EXPECT_TRUE(is_in_block(client_, own.first(kMiB - 1)));
  EXPECT_FALSE(is_in_block(client_, own.last(2)));
  EXPECT_EQ(hand_over_view(client_, "ticket", own, keeper_).code(), Code::kNotFound);
  EXPECT_FALSE(is_in_block(client_, bytes));
}

}  // namespace
}  // namespace spillway::testing
