#include <atomic>
#include <deque>
#include <mutex>

#include "tests/threaded/threaded_store.hpp"

namespace spillway::testing {
namespace {

// Pages that any thread's request may spill.
class SpillablePages {
 public:
  explicit SpillablePages(Task& task)
      : consumer_(task.add_consumer([this](std::uint64_t) { return spill(); }).value()) {}

  void spill_for_other_tasks() { EXPECT_OK(consumer_.spill_for_other_tasks()); }

  void add(std::uint64_t size) {
    Result<Page> page = consumer_.allocate(size);
    if (page.code() == Code::kNoMemory) return;
    fill_pattern(page->bytes(), size);
    const std::lock_guard guard(mutex_);
    pages_.push_back(std::move(*page));
  }

  Status spill() {
    const std::lock_guard guard(mutex_);
    for (const Page& page : pages_) EXPECT_TRUE(is_pattern(page.bytes(), page.bytes().size()));
    pages_.clear();
    ++spills_;
    return {};
  }
  int spills() const { return spills_; }

 private:
  std::mutex mutex_;
  std::deque<Page> pages_;
  std::atomic<int> spills_ = 0;
  Consumer consumer_;  // Last, so that no callback outlives the rest.
};

TEST(Threads, WithATaskEachShareThePoolWithBlocks) {
  const ThreadedStore store(2 * kMiB);
  const std::array clients{store.attach(), store.attach()};
  std::atomic<int> pages = 0;
  on_threads(6, [&](std::size_t thread) {
    const Client& client = clients[thread % clients.size()];
    for (std::size_t round = 1; round <= 60; ++round) {
      const std::uint64_t size = 1 + (round * 37 + thread) % 50 * 5000;
      EXPECT_OK(client.put(std::to_string(thread) + "/" + std::to_string(round % 4),
                           pattern(size, 0), {.group = "group", .replace = true}));
      Task task = client.start_task().value();
      const Result<Page> page = task.allocate(size);
      if (page.code() == Code::kNoMemory) continue;
      ++pages;
      fill_pattern(page->bytes(), size);
      EXPECT_OK(task.release(task.reserve_up_to(kMiB).value()));
      EXPECT_TRUE(is_pattern(page->bytes(), size));
    }
  });
  EXPECT_GT(pages, 60);
  EXPECT_EQ(clients[0].remove_group("group").value(), 24);
  EXPECT_TRUE(becomes_idle(clients[0]));
}

TEST(Threads, OfOneTaskSpillEachOthersConsumers) {
  const ThreadedStore store(kMiB);
  const Client client = store.attach();
  Task task = client.start_task().value();
  std::atomic<int> spills = 0;
  on_threads(4, [&](std::size_t thread) {
    for (int round = 0; round < 5; ++round) {
      SpillablePages pages(task);
      for (std::size_t i = 0; i < 40; ++i) pages.add(10'000 + (i + thread) % 9 * 10'000);
      spills += pages.spills();
    }
  });
  EXPECT_GT(spills, 0);
  EXPECT_TRUE(becomes_idle(client));
}

TEST(Threads, SpillForEachOthersTasksAsThoseComeAndGo) {
  const ThreadedStore store(kMiB);
  const std::array clients{store.attach(), store.attach()};
  Task idle = clients[0].start_task().value();
  {
    SpillablePages hoard(idle);
    hoard.spill_for_other_tasks();
    for (int i = 0; i < 16; ++i) hoard.add(64 * kKiB);
    on_threads(4, [&](std::size_t thread) {
      for (std::size_t round = 0; round < 10; ++round) {
        Task task = clients[thread % clients.size()].start_task().value();
        SpillablePages pages(task);
        pages.spill_for_other_tasks();
        for (std::size_t i = 0; i < 20; ++i) pages.add(10'000 + (i + thread) % 5 * 10'000);
        EXPECT_TRUE(round % 2 == 0 || task.end().ok());
      }
    });
    EXPECT_EQ(hoard.spills(), 1);
  }
  EXPECT_TRUE(becomes_idle(clients[0]));
}

TEST(Threads, EndATaskOnlyAfterItsSpillForAnother) {
  const ThreadedStore store(kMiB);
  const Client client = store.attach();
  Task task = client.start_task().value();
  std::atomic<bool> entered = false;
  Page page;
  Consumer holder = task.add_consumer([&](std::uint64_t) {
                          entered = true;
                          std::this_thread::sleep_for(std::chrono::milliseconds(100));
                          EXPECT_EQ(page.bytes().size(), kMiB);
                          return Status();
                        })
                        .value();
  page = holder.allocate(kMiB).value();
  ASSERT_OK(holder.spill_for_other_tasks());
  const std::jthread waiter([&] { EXPECT_OK(client.start_task()->allocate(kKiB)); });
  EXPECT_TRUE(eventually([&] { return entered.load(); }));
  EXPECT_EQ(task.end().value(), kMiB);
}

TEST(Threads, MayUseATaskWhileAnotherEndsIt) {
  const ThreadedStore store(kMiB);
  const Client client = store.attach();
  for (int round = 0; round < 30; ++round) {
    Task task = client.start_task().value();
    std::atomic<int> requests = 0;
    on_threads(3, [&](std::size_t thread) {
      if (thread == 0) {
        while (requests <= round) std::this_thread::yield();
        EXPECT_OK(task.end());
        return;
      }
      Result<Page> page = task.allocate(1000);
      for (++requests; page; ++requests) page = task.allocate(1000);
      EXPECT_EQ(page.code(), Code::kInvalidArgument) << page.message();
    });
    ASSERT_TRUE(becomes_idle(client));
  }
}

TEST(Threads, DestroyAConsumerOnlyAfterItsCallbackThoughItsTaskHasEnded) {
  const ThreadedStore store(kMiB);
  Task task = store.attach().start_task().value();
  std::atomic<bool> entered = false;
  std::atomic<bool> ended = false;
  std::atomic<bool> returned = false;
  const auto spill = [&](std::uint64_t) {
    entered = true;
    ended.wait(false);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    returned = true;
    return Status();
  };
  std::optional<Consumer> holder = task.add_consumer(spill).value();
  Consumer requester = task.add_consumer([](std::uint64_t) { return Status(); }).value();
  ASSERT_EQ(holder->reserve_up_to(kMiB).value(), kMiB);
  const std::jthread request([&] { (void)requester.reserve_up_to(1); });

  EXPECT_TRUE(eventually([&] { return entered.load(); }));
  EXPECT_OK(task.end());
  ended = true;
  ended.notify_one();
  holder.reset();
  EXPECT_TRUE(returned);
}

}  // namespace
}  // namespace spillway::testing
