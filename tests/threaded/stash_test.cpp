#include <random>

#include "tests/threaded/threaded_store.hpp"

namespace spillway::testing {
namespace {

// Every name always has a block, whose size seeds its bytes. There are more than fit.
TEST(Threads, ReplaceEvictAndPromoteFromTheirStashes) {
  constexpr std::uint64_t kNames = 700;
  const ThreadedStore store(kMiB);
  const Client client = store.attach();
  Task task = client.start_task().value();
  ASSERT_OK(task.reserve_up_to(kMiB / 2));
  const auto put = [&](std::uint64_t number, std::uint64_t size) {
    ASSERT_OK(client.put(std::to_string(number), pattern(size, size), {.replace = true}));
  };
  for (std::uint64_t number = 0; number < kNames; ++number) put(number, 1000);
  on_threads(4, [&](std::size_t thread) {
    std::mt19937_64 random(thread);
    for (int step = 0; step < 3000; ++step) {
      put(random() % 4, 1000 - random() % 100);
      const View view = client.get(std::to_string(random() % (step % 2 == 0 ? 4 : kNames))).value();
      ASSERT_TRUE(is_pattern(view.bytes(), view.size()));
    }
  });
  EXPECT_EQ(client.report()->blocks, kNames);
  EXPECT_EQ(client.report()->counters.puts, kNames + 4 * 3000);
}

}  // namespace
}  // namespace spillway::testing
