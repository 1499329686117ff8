#include "alloc/lru.hpp"

#include <map>
#include <memory>

#include "tests/alloc/property.hpp"
#include "tests/support/tamper.hpp"

namespace spillway::testing {
namespace {

struct LruBooks {
  alloc::LruPool pool;
  std::array<alloc::LruGroup, 6> groups;
  std::array<alloc::TreeNode, 120> blocks;
  alloc::Journal journal;
};

TEST(Lru, AWalkYieldsOtherGroupsOldestFirstWhileBlocksAreRefiledAndErased) {
  EXPECT_TRUE(holds([] {
    const auto books = std::make_unique<LruBooks>();
    alloc::Transaction txn = Tamper::transaction(books->journal);
    alloc::Lru lru(books->pool, {books->groups.data(), books->groups[0]},
                   {books->groups.data(), books->groups[0].node},
                   {books->blocks.data(), books->blocks[0]});
    const auto group_of = [groups = any_of_range(1, 6)](alloc::Id block) {
      return static_cast<alloc::Id>(block % groups + 1);
    };
    const auto spared = static_cast<alloc::Id>(any_of_range(0, 3));

    std::map<std::uint64_t, alloc::Id> expected;
    const auto file = [&](alloc::Id block, std::uint64_t earliest) {
      const std::uint64_t stamp =
          (earliest / 128 + any_of_range(1, 1000)) * 128 + block;  // Unique.
      lru.insert(txn, group_of(block), block, stamp, 10);
      txn.commit();
      if (group_of(block) != spared) expected[stamp] = block;
    };
    for (auto block = static_cast<alloc::Id>(any_of_range(0, 120)); block > 0; --block)
      file(block, 0);
    RC_ASSERT(lru.bytes_outside(spared) == expected.size() * 10);

    alloc::Lru::Walk walk(lru, spared);
    while (!expected.empty()) {
      const auto [stamp, block] = *expected.begin();
      expected.erase(stamp);
      RC_ASSERT(walk.peek() == block);
      const std::uint64_t choice = any_of_range(0, 3);
      if (choice == 0) {
        walk.pass();
        continue;
      }
      lru.erase(txn, group_of(block), block, 10);
      txn.commit();
      if (choice == 1) file(block, stamp);
    }
    RC_ASSERT(walk.peek() == alloc::kNil);
  }));
}

}  // namespace
}  // namespace spillway::testing
