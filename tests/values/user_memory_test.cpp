#include "spillway/user_memory.hpp"

#include <csignal>
#include <stdexcept>
#include <vector>

#include "tests/values/relocation.hpp"

namespace spillway::testing {
namespace {

// With 1 MiB of user memory.
coordinator::StoreConfig with_user_memory() {
  return {.memory = alloc::MemorySettings{
              .on_heap = 2 * kMiB, .off_heap = 0, .reserved = 0, .fraction = 0.5}};
}

int value_of(const int& number) { return number; }
int increment(int& number) { return ++number; }
std::size_t length_of(const Vector<int>& numbers) { return numbers.size(); }

TEST(UserMemory, WorkersFindOrConstructOneObjectAndLoseNoUpdate) {
  const TestStore store(with_user_memory());
  std::vector<Child> workers;
  workers.reserve(4);
  for (int worker = 0; worker < 4; ++worker) {
    workers.emplace_back([&] {
      const UserMemory memory(store.attach());
      for (int i = 0; i < 200; ++i) {
        const int ticket = memory.update<int>("counter", increment, 1000).value();
        ASSERT_OK(memory.update<Vector<int>>("log", [&](auto& log) { log.push_back(ticket); }));
      }
    });
  }
  for (Child& worker : workers) EXPECT_EQ(worker.wait(), 0);

  const UserMemory memory(store.attach());
  EXPECT_EQ(memory.read<int>("counter", value_of).value(), 1800);
  EXPECT_EQ(memory.read<Vector<int>>("log", length_of).value(), 800U);
  EXPECT_EQ(store.report().on_heap.storage_used, 0U);
}

TEST(UserMemory, ChecksNamesAndTypes) {
  const TestStore store(with_user_memory());
  const UserMemory memory(store.attach());
  const std::string name("a\0b", 3);
  EXPECT_EQ(memory.update<int>(name, increment).value(), 1);

  EXPECT_EQ(memory.read<int>("a", value_of).code(), Code::kNotFound);
  EXPECT_EQ(memory.update<int>("", increment).code(), Code::kInvalidArgument);
  EXPECT_EQ(memory.update<unsigned>(name, [](unsigned& n) { n = 9; }).code(), Code::kWrongType);
  EXPECT_EQ(memory.read<Vector<int>>(name, length_of).code(), Code::kWrongType);
  EXPECT_EQ(memory.remove<Vector<int>>(name).code(), Code::kWrongType);
  EXPECT_EQ(memory.read<int>(name, value_of).value(), 1);
  EXPECT_OK(memory.remove<int>(name));
  EXPECT_EQ(memory.remove<int>(name).code(), Code::kNotFound);
}

TEST(UserMemory, FullIsAnErrorAndRemovingMakesRoom) {
  const TestStore store(with_user_memory());
  const UserMemory memory(store.attach());
  const std::size_t most = 700 * kKiB / sizeof(int);
  ASSERT_OK(memory.update<Vector<int>>("first", length_of, most));

  EXPECT_EQ(memory.update<Vector<int>>("second", length_of, most).code(), Code::kNoMemory);
  EXPECT_EQ(memory.read<Vector<int>>("second", length_of).code(), Code::kNotFound);
  const auto grow = [](Vector<int>& numbers) { numbers.resize(kMiB); };
  EXPECT_EQ(memory.update<Vector<int>>("first", grow).code(), Code::kNoMemory);
  EXPECT_EQ(memory.read<Vector<int>>("first", length_of).value(), most);

  ASSERT_OK(memory.remove<Vector<int>>("first"));
  EXPECT_OK(memory.update<Vector<int>>("second", length_of, most));
}

TEST(UserMemory, AStoreWithoutAnyRefuses) {
  const TestStore store(2 * kMiB);
  EXPECT_EQ(UserMemory(store.attach()).update<int>("a", increment).code(), Code::kNoMemory);
}

TEST(UserMemory, AnExceptionPassesThroughAndFreesTheLock) {
  const TestStore store(with_user_memory());
  const UserMemory memory(store.attach());
  const auto give_up = [](int&) { throw std::domain_error("no"); };
  EXPECT_THROW((void)memory.update<int>("counter", give_up), std::domain_error);
  in_another_process(store, [](const Client& client) {
    EXPECT_EQ(UserMemory(client).update<int>("counter", increment).value(), 1);
  });
}

TEST(UserMemory, AfterADeathInsideAChangeAllFailUntilAReset) {
  const TestStore store(with_user_memory());
  const UserMemory memory(store.attach());
  ASSERT_OK(memory.update<int>("bystander", increment));
  const Latch inside;
  Child victim([&] {
    (void)UserMemory(store.attach()).update<int>("counter", [&](int& number) {
      number = 41;
      inside.post();
      sleep_until_killed();
    });
  });
  ASSERT_TRUE(inside.wait());
  const UserMemory impatient(store.attach({.timeout = Timeout(50)}));
  EXPECT_EQ(impatient.read<int>("counter", value_of).code(), Code::kTimedOut);
  Child waiter([&] {
    EXPECT_EQ(UserMemory(store.attach()).read<int>("counter", value_of).code(), Code::kOwnerDied);
  });
  victim.kill();

  EXPECT_EQ(waiter.wait(), 0);
  EXPECT_EQ(memory.update<int>("counter", increment).code(), Code::kOwnerDied);
  EXPECT_EQ(memory.read<int>("bystander", value_of).code(), Code::kOwnerDied);
  ASSERT_OK(memory.reset());
  EXPECT_EQ(memory.read<int>("bystander", value_of).code(), Code::kNotFound);
  EXPECT_EQ(memory.update<int>("counter", increment).value(), 1);
}

TEST(UserMemory, ADeathInsideAReadHarmsNothingAndHidesNoLaterOne) {
  const TestStore store(with_user_memory());
  const UserMemory memory(store.attach());
  const auto die = [](const int&) { (void)std::raise(SIGKILL); };
  ASSERT_OK(memory.update<int>("counter", increment));
  ASSERT_EQ(Child([&] { (void)memory.read<int>("counter", die); }).wait(), 128 + SIGKILL);
  EXPECT_EQ(memory.update<int>("counter", increment).value(), 2);

  ASSERT_EQ(Child([&] { (void)memory.read<int>("counter", die); }).wait(), 128 + SIGKILL);
  ASSERT_EQ(Child([&] { (void)memory.update<int>("counter", die); }).wait(), 128 + SIGKILL);
  EXPECT_EQ(memory.read<int>("counter", value_of).code(), Code::kOwnerDied);
}

TEST(UserMemory, ADeathOutsideACallHarmsNothing) {
  const TestStore store(with_user_memory());
  const Latch done;
  Child victim([&] {
    const UserMemory memory(store.attach());
    ASSERT_OK(memory.update<int>("counter", increment));
    done.post();
    sleep_until_killed();
  });
  ASSERT_TRUE(done.wait());
  victim.kill();
  EXPECT_EQ(UserMemory(store.attach()).update<int>("counter", increment).value(), 2);
}

}  // namespace
}  // namespace spillway::testing
