#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "tests/support/fixture.hpp"

namespace spillway::testing {
namespace {

class InheritedView : public ::testing::Test {
 protected:
  explicit InheritedView(std::uint64_t max_workers = 16)
      : store_([&] {
          StoreConfig config = plain_pool(4 * kMiB);
          config.max_workers = max_workers;
          return config;
        }()) {
    put_block(client_, "viewed", kMiB, kInMemory).throw_if_error();
  }

  void turn_the_pool_over() {
    ASSERT_OK(
        (Series{"pressure" + std::to_string(++rounds_) + "/", 12, kMiB}.put(client_, kInMemory)));
  }
  bool pins_come_to(std::uint64_t count) const {
    return eventually([&] {
      std::uint64_t pins = 0;
      for (const WorkerReport& worker : store_.report().workers) pins += worker.pins;
      return pins == count;
    });
  }

  const TestStore store_;
  const Client client_ = store_.attach();
  const Latch go_on_;
  const Latch done_;
  int rounds_ = 0;
};

TEST_F(InheritedView, StaysRightAfterTheParentDropsItUntilTheChildDoes) {
  std::vector<View> views;
  views.reserve(40);
  for (int i = 0; i < 40; ++i) views.push_back(client_.get("viewed").value());
  Child child([&] {
    views.resize(1);
    done_.post();
    ASSERT_TRUE(go_on_.wait());
    EXPECT_TRUE(is_block(views[0].bytes(), "viewed", kMiB));
    ASSERT_OK(client_.put("child's", "bytes"));
    EXPECT_EQ(store_.report().workers.size(), 2U);
    views.clear();
    done_.post();
    ASSERT_TRUE(go_on_.wait());
  });
  views.clear();
  ASSERT_TRUE(done_.wait());
  ASSERT_OK(client_.remove("viewed"));
  turn_the_pool_over();
  go_on_.post();
  ASSERT_TRUE(done_.wait());
  EXPECT_EQ(store_.report().on_heap.in_flight, 0U);
  go_on_.post();
  EXPECT_EQ(child.wait(), 0);
}

TEST_F(InheritedView, OutlivesTwoAncestorsWhoseOtherMemoryReturnsAtOnce) {
  Child parent([&] {
    const Client client = store_.attach();
    const View view = client.get("viewed").value();
    const Writer writer = client.create("unsealed", kMiB).value();
    Child([&] {
      if (fork() != 0) return;
      EXPECT_TRUE(writer.bytes().empty());
      if (go_on_.wait() && is_block(view.bytes(), "viewed", kMiB)) done_.post();
      _exit(0);
    }).wait();
    _exit(0);
  });
  ASSERT_EQ(parent.wait(), 0);
  ASSERT_TRUE(eventually([&] { return store_.report().workers.size() == 2; }));
  EXPECT_EQ(store_.report().on_heap.storage_used, kMiB);
  turn_the_pool_over();
  go_on_.post();
  EXPECT_TRUE(done_.wait());
  EXPECT_TRUE(pins_come_to(0));
}

TEST_F(InheritedView, EndsWithAnExec) {
  std::optional view = client_.get("viewed").value();
  const Child sleeper([] { execlp("sleep", "sleep", "600", nullptr); });
  view.reset();
  EXPECT_TRUE(pins_come_to(0));
  EXPECT_EQ(kill(sleeper.pid(), 0), 0);
}

TEST_F(InheritedView, IsPinnedThoughAnotherThreadTookItDuringTheFork) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's allocator may be locked at the fork";
  ASSERT_OK(client_.put("other", "block"));
  const View other = client_.get("other").value();
  std::atomic<bool> viewing = false;
  const std::jthread reader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const View view = client_.get("viewed").value();
      viewing = true;
      std::this_thread::yield();
      viewing = false;
    }
  });
  int seen = 0;
  for (int i = 0; i < 2000 && seen < 30; ++i) {
    const int pins = Child([&] {
                       const auto workers = store_.report().workers;
                       const auto own = std::ranges::find(workers, getpid(), &WorkerReport::pid);
                       _exit(viewing ? static_cast<int>(own->pins) : 0);
                     }).wait();
    ASSERT_TRUE(pins == 0 || pins == 2);
    seen += pins / 2;
  }
  EXPECT_GT(seen, 0);
}

class InheritedViewWithNoSlotLeft : public InheritedView {
 protected:
  InheritedViewWithNoSlotLeft() : InheritedView(2) {}
};

TEST_F(InheritedViewWithNoSlotLeft, IsACopyAndTheChildCanStillAttachLater) {
  std::optional rival = store_.attach();
  ASSERT_OK(rival->put("rival's", "text", kInMemory));
  View view = client_.get("viewed").value();
  View rivals = rival->get("rival's").value();
  Child child([&] {
    ASSERT_TRUE(go_on_.wait());
    const auto all_is_right = [&] {
      EXPECT_TRUE(is_block(view.bytes(), "viewed", kMiB));
      EXPECT_EQ(rivals.text(), "text");
    };
    EXPECT_TRUE(reads_back(client_, "pressure1/11", kMiB));
    all_is_right();
    EXPECT_EQ(Child(all_is_right).wait(), 0);
  });
  view = {};
  rivals = {};
  rival.reset();
  turn_the_pool_over();
  go_on_.post();
  EXPECT_EQ(child.wait(), 0);
}

TEST_F(InheritedViewWithNoSlotLeft, FaultsIfThereIsNoMemoryForACopyEither) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs address space of its own";
  Child parent([&] {
    const Client client = store_.attach();
    const View view = client.get("viewed").value();
    std::uint64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit limit{pages * static_cast<std::uint64_t>(getpagesize()) + kMiB, RLIM_INFINITY};
    setrlimit(RLIMIT_AS, &limit);
    prctl(PR_SET_DUMPABLE, 0);
    EXPECT_EQ(Child([&] { _exit(static_cast<int>(view.bytes()[0])); }).wait(), 128 + SIGSEGV);
  });
  EXPECT_EQ(parent.wait(), 0);
}

TEST(InheritedViews, OfTwoClientsWithOneSlotLeftAreBothRight) {
  StoreConfig config = plain_pool(4 * kMiB);
  config.max_workers = 3;
  const TestStore store(config);
  const std::array clients{store.attach(), store.attach()};
  const Series blocks{"viewed", 2, kMiB};
  ASSERT_OK(blocks.put(clients[0], kInMemory));
  std::array views{clients[0].get(blocks[0]).value(), clients[1].get(blocks[1]).value()};
  const Latch go_on;
  Child child([&] {
    ASSERT_TRUE(go_on.wait());
    EXPECT_TRUE(is_block(views[0].bytes(), blocks[0], kMiB));
    EXPECT_TRUE(is_block(views[1].bytes(), blocks[1], kMiB));
    views = {};
    EXPECT_TRUE(reads_back(clients[0], "pressure11", kMiB));
  });
  views = {};
  ASSERT_OK((Series{"pressure", 12, kMiB}.put(clients[0], kInMemory)));
  go_on.post();
  EXPECT_EQ(child.wait(), 0);
}

}  // namespace
}  // namespace spillway::testing
