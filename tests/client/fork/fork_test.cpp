#include <sys/prctl.h>
#include <unistd.h>

#include <thread>

#include "tests/support/fixture.hpp"

namespace spillway::testing {
namespace {

TEST(Fork, TheChildAttachesAfreshAndReleasesNothingOfTheParents) {
  const TestStore store(8 * kMiB);
  std::optional client = store.attach();
  ASSERT_OK(put_block(*client, "viewed", kMiB, kInMemory));
  ASSERT_OK(put_block(*client, "held", kMiB, {.level = Level::kMemoryOnly, .owned = true}));
  std::optional view = client->get("viewed").value();
  std::optional hold = client->hold("held").value();
  std::optional writer = client->create("unsealed", kMiB).value();
  std::optional task = client->start_task().value();
  std::optional page = task->allocate(kMiB).value();

  Child child([&] {
    ASSERT_OK(put_block(*client, "child's", kMiB));
    EXPECT_TRUE(reads_back(*client, "viewed", kMiB));
    EXPECT_EQ(store.report().workers.at(1).pid, getpid());
    EXPECT_TRUE(fails_with(writer->seal(), Code::kInvalidArgument, {"fork"}));
    EXPECT_TRUE(fails_with(task->allocate(64), Code::kInvalidArgument, {"fork"}));
    view.reset();
    hold.reset();
    writer.reset();
    page.reset();
    task.reset();
    client.reset();
  });
  ASSERT_EQ(child.wait(), 0);

  ASSERT_TRUE(eventually([&] { return store.report().workers.size() == 1; }));
  const WorkerReport parent = store.report().workers[0];
  EXPECT_EQ(parent.pins, 2U);
  EXPECT_EQ(parent.unsealed_bytes, kMiB);
  EXPECT_EQ(parent.execution_bytes, kMiB);
  ASSERT_OK((Series{"pressure", 16, kMiB}.put(*client)));
  EXPECT_TRUE(is_block(view->bytes(), "viewed", kMiB));
  EXPECT_TRUE(reads_back(*client, "held", kMiB));
  EXPECT_TRUE(reads_back(*client, "child's", kMiB));
  EXPECT_OK(writer->seal());
}

TEST(Fork, TheParentsDeathIsNoticedWhileItsChildLivesOnAndWorks) {
  const TestStore store(4 * kMiB);
  ASSERT_OK(put_block(store.attach(), "viewed", 3 * kMiB, kInMemory));
  const Latch forked;
  const Latch go_on;
  Child parent([&] {
    const Client client = store.attach();
    const Hold hold = client.hold("viewed").value();
    const Child orphan([&] {
      prctl(PR_SET_PDEATHSIG, 0);
      forked.post();
      ASSERT_TRUE(go_on.wait());
      EXPECT_OK(put_block(client, "orphan's", 3 * kMiB, kInMemory));
    });
    sleep_until_killed();
  });
  ASSERT_TRUE(forked.wait());

  parent.kill();
  EXPECT_TRUE(eventually([&] { return store.report().workers.empty(); }, std::chrono::seconds(30)));
  go_on.post();
  EXPECT_OK(store.attach().get("orphan's", {.wait = kDefaultTimeout}));
}

TEST(Fork, AProgramThatAWorkerStartsInheritsNoDescriptorOfTheStore) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  const CommandResult listing = RunningCommand({"ls", "-l", "/proc/self/fd/"}).wait();
  EXPECT_THAT(listing.out,
              ::testing::AllOf(HasSubstr("->"), ::testing::Not(HasSubstr(store.name()))));
}

TEST(Fork, AChildWorksWhateverAnotherThreadWasDoingAtTheFork) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's allocator may be locked at the fork";
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      client.put("busy", "bytes", {.replace = true}).throw_if_error();
      (void)store.attach().get("busy").value();
    }
  });
  const Series children{"child", 50, 1000};
  for (int i = 0; i < children.count; ++i) {
    ASSERT_EQ(Child([&] { put_block(client, children[i], 1000).throw_if_error(); }).wait(), 0);
  }
  EXPECT_TRUE(children.read_back(client));
  EXPECT_EQ(store.report().counters.lock_takeovers, 0U);
}

}  // namespace
}  // namespace spillway::testing
