#include <random>
#include <set>

#include "shm/store/directory/scan.hpp"
#include "tests/support/fixture.hpp"

namespace spillway::testing {
namespace {

std::vector<std::string> listed_names(const Client& client) {
  std::vector<std::string> names;
  const std::vector<BlockInfo> blocks = client.list().value();
  names.reserve(blocks.size());
  for (const BlockInfo& block : blocks) names.push_back(block.name);
  return names;
}

TEST(Listing, OrdersNamesByTheirBytesWhateverTheyShare) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp): the same names in every run.
  std::mt19937 random(3);
  const std::array<std::string, 5> pieces{"a", "b", "\xc3\xa9", "aaaaaaa", "\x01"};
  std::set<std::string> names;
  while (names.size() < 5000) {
    std::string name;
    for (auto count = 1 + random() % (random() % 8 == 0 ? 36 : 6); count != 0; --count)
      name += pieces[random() % pieces.size()];
    names.insert(name);
    ASSERT_OK(client.put(name, name, {.replace = true}));
  }
  EXPECT_EQ(listed_names(client), std::vector(names.begin(), names.end()));
  const std::vector<BlockInfo> blocks = client.list().value();
  for (const BlockInfo& block : blocks) ASSERT_EQ(block.size, block.name.size());
  EXPECT_EQ(store::count_sealed_blocks(*map_segment(store.name())), names.size());
}

TEST(Listing, MissesNoNameThatIsReplacedBehindIt) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  const Series blocks{"block", 2000, 10};
  ASSERT_OK(blocks.put(client));
  const auto mapped = map_segment(store.name());
  std::set<std::string> seen;
  const auto visit = [&](const store::Found& found) {
    if (seen.insert(store::name_of(*mapped, found.id)).second && seen.size() == 1000) {
      for (int index = 0; index < blocks.count; ++index) {
        const std::string name = blocks[index % 2 == 0 ? index / 2 : blocks.count - 1 - index / 2];
        EXPECT_OK(client.put(name, "new", {.replace = true}));
      }
    }
    return true;
  };
  ASSERT_OK(store::visit_sealed_blocks(*mapped, store::Pages::kKeep, visit));
  EXPECT_EQ(seen.size(), 2000U);
}

}  // namespace
}  // namespace spillway::testing
