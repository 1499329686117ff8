#include "shm/segment/segment.hpp"
#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

// Leaves half of a 2 MiB pool free, in holes of 256 KiB between views.
std::vector<View> split_the_pool(const Client& client) {
  std::vector<View> views;
  for (int i = 0; i < 8; ++i) {
    client.put(std::to_string(i), pattern(256 * kKiB, 0), {.level = Level::kMemoryOnly})
        .throw_if_error();
  }
  for (int i = 0; i < 8; i += 2) {
    client.remove(std::to_string(i)).throw_if_error();
    views.push_back(client.get(std::to_string(i + 1)).value());
  }
  return views;
}

TEST(Placement, RefusedToAStreamsFirstWriteLeavesItAnEmptyBlockToSeal) {
  const TestStore store(2 * kMiB);
  const Client client = store.attach();
  const std::vector<View> views = split_the_pool(client);
  StreamWriter stream = client.create_stream("a", {.level = Level::kMemoryOnly}, 0).value();
  ASSERT_EQ(stream.write(pattern(400 * kKiB, 1)).code(), Code::kNoMemory);

  ASSERT_OK(stream.seal());
  EXPECT_FALSE(client.info("a")->on_disk);
  EXPECT_EQ(client.get("a")->size(), 0);
}

// The coordinator keeps a placement waiting while any restore is under way, so restores that
// overtook it could keep it waiting for ever.
TEST(Placement, ThatWaitsIsNotOvertakenByRestores) {
  TestStore store(2 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(client.put("spilled", pattern(1000, 1)));
  const std::vector<View> views = split_the_pool(client);
  ASSERT_FALSE(client.info("spilled")->in_memory);
  const auto segment = segment::Segment::open(store.name()).value();
  store.kill_coordinator();
  Child writer([&] { EXPECT_OK(client.put("large", pattern(400 * kKiB, 2))); });
  ASSERT_TRUE(eventually([&] { return !segment->control.placement_queue.empty(); }));

  EXPECT_EQ(client.prefetch(std::array{std::string("spilled")}).value(), 1);
  EXPECT_TRUE(segment->control.read_queue.empty());

  store.start_coordinator();
  EXPECT_EQ(writer.wait(), 0);
  const View restored = client.get("spilled").value();
  EXPECT_TRUE(restored.in_shared_memory() && is_pattern(restored.bytes(), 1));
}

}  // namespace
}  // namespace spillway::testing
