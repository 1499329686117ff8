#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

// The put races with the coordinator's reaping.
TEST(DeadWriter, NeverKeepsItsNameFromThePutThatFollowsItsDeath) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const Latch writing;
  for (int round = 0; round < 300; ++round) {
    Child writer([&] {
      const Writer draft = store.attach().create("a", 100).value();
      writing.post();
      sleep_until_killed();
    });
    ASSERT_TRUE(writing.wait());
    ASSERT_EQ(client.put("a", "x").code(), Code::kAlreadyExists);
    writer.kill();
    ASSERT_OK(client.put("a", "x")) << "in round " << round;
    ASSERT_OK(client.remove("a"));
  }
}

}  // namespace
}  // namespace spillway::testing
