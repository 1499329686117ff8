#include <sys/syscall.h>

#include <atomic>
#include <barrier>
#include <mutex>
#include <random>
#include <thread>

#include "tests/heap/blocks.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

template <typename Body>
std::vector<std::jthread> start_threads(unsigned count, Body body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (unsigned index = 0; index < count; ++index) threads.emplace_back(body, index);
  return threads;
}

TEST(GrowingHeapThreads, PassBlocksAroundWhileAnotherTrims) {
  HeapInStore in(64 * kMiB);
  std::mutex mutex;
  HeapBlocks passed(in.heap);
  start_threads(4, [&](unsigned index) {
    std::minstd_rand random(index + 1);
    HeapBlocks own(in.heap);
    for (int step = 0; step < 30'000; ++step) {
      own.add(random() % (std::size_t{1} << random() % (step % 64 == 0 ? 20 : 13)));
      if (step % 3 == 0) {
        const std::lock_guard lock(mutex);
        own.hand_one_to(passed);
        if (passed.count() > 500) passed.free_all();
      }
      if (own.count() > random() % 2000) own.free(random() % own.count());
      if (index == 0 && step % 200 == 0) in.heap.trim();
    }
    own.free_all();
  });
  passed.free_all();
  in.heap.trim();
  EXPECT_TRUE(eventually([&] { return in.task.held() == 0U; }));
}

TEST(GrowingHeapThreads, MemoryReturnsWhileTheThreadThatAllocatedItSleeps) {
  HeapInStore in(128 * kMiB);
  HeapBlocks blocks(in.heap);
  std::barrier step(2);
  const std::jthread sleeper([&] {
    blocks.add_many(32 * kMiB, 512);
    step.arrive_and_wait();
    step.arrive_and_wait();
    blocks.add(512);
    blocks.free_all();
  });
  step.arrive_and_wait();
  blocks.free_all();
  EXPECT_TRUE(eventually([&] { return in.task.held() <= 2 * kMiB; }));
  step.arrive_and_wait();
}

TEST(GrowingHeapThreads, WithoutABarrierTheMemoryWaitsForTheThreadThatAllocatedIt) {
  HeapInStore in(128 * kMiB);
  HeapBlocks blocks(in.heap);
  blocks.add_many(32 * kMiB, 512);
  bool filtered = false;
  std::thread([&] {
    filtered = refuse_system_call(SYS_membarrier, EPERM);  // In this thread alone.
    blocks.free_all();
    in.heap.trim();
  }).join();
  if (!filtered) GTEST_SKIP() << "needs seccomp";
  EXPECT_GE(in.task.held(), 16 * kMiB);
  in.heap.trim();
  EXPECT_TRUE(eventually([&] { return in.task.held() == 0U; }));
}

TEST(GrowingHeapThreads, ThoseThatComeAndGoLeaveTheirRoomToOthers) {
  HeapInStore in(16 * kMiB);
  HeapBlocks blocks(in.heap);
  for (int round = 0; round < 300; ++round) {
    std::thread([&] {
      blocks.add(100);
      // Its destructor allocates as the thread exits.
      static thread_local const std::shared_ptr<void> last(nullptr, [&](void*) { blocks.add(9); });
    }).join();
  }
  EXPECT_EQ(blocks.count(), 600U);
  EXPECT_TRUE(eventually([&] { return in.task.held() == kMiB; }));
  blocks.free_all();
  in.heap.trim();
  EXPECT_TRUE(eventually([&] { return in.task.held() == 0U; }));
}

// A slab of each size for each thread would be more than twice the pool.
TEST(GrowingHeapThreads, ManyFitASmallShare) {
  HeapInStore in(16 * kMiB);
  std::mutex one_at_a_time;
  std::barrier all_hold(24);
  start_threads(24, [&](unsigned) {
    HeapBlocks blocks(in.heap);
    {
      const std::lock_guard lock(one_at_a_time);
      for (std::size_t size = 16; size <= 4 * kKiB; size += size / 8 + 16) blocks.add(size);
    }
    all_hold.arrive_and_wait();
    blocks.free_all();
  });
  in.heap.trim();
  EXPECT_TRUE(eventually([&] { return in.task.held() == 0U; }));
}

TEST(GrowingHeapThreads, OneWaitsForTheSpillThatAnotherBegan) {
  HeapInStore in(16 * kMiB);
  HeapBlocks cached(in.heap);
  cached.add(16 * kMiB);
  std::jthread second;
  const SpillCallback spill = [&](std::uint64_t) {
    if (cached.count() == 0) return Status();
    second = std::jthread([&] { EXPECT_NO_THROW(HeapBlocks(in.heap).add(4 * kMiB)); });
    std::this_thread::sleep_for(std::chrono::milliseconds(50));  // Any order must pass.
    cached.free_all();
    return Status();
  };
  const Consumer consumer = in.task.add_consumer(spill).value();
  HeapBlocks(in.heap).add(4 * kMiB);
  second.join();
  EXPECT_TRUE(eventually([&] { return in.task.held() == 8 * kMiB; }));
}

TEST(GrowingHeapThreads, AThreadMayOutliveItsHeap) {
  HeapInStore in(16 * kMiB);
  std::barrier step(2);
  const std::jthread user([&] {
    for (int round = 0; round < 3; ++round) {
      HeapBlocks(in.heap).add(100);
      step.arrive_and_wait();
      step.arrive_and_wait();
    }
  });
  for (int round = 0; round < 3; ++round) {
    step.arrive_and_wait();
    EXPECT_TRUE(eventually([&] { return in.task.held() == kMiB; }));
    in.heap = TaskHeap::create(in.task).value();
    EXPECT_TRUE(eventually([&] { return in.task.held() == 0U; }));
    step.arrive_and_wait();
  }
}

TEST(GrowingHeapThreads, TheTaskEndsUnderThem) {
  HeapInStore in(32 * kMiB);
  std::barrier started(4);
  auto threads = start_threads(3, [&](unsigned index) {
    const std::size_t size = std::array<std::size_t, 3>{64, 40'000, 3 * kMiB}.at(index);
    started.arrive_and_wait();
    const auto churn = [&] {
      for (;;) std::pmr::string(size, 'x', in.heap.resource()).clear();
    };
    EXPECT_THROW(churn(), std::bad_alloc);
  });
  started.arrive_and_wait();
  EXPECT_TRUE(eventually([&] { return in.heap.size() != 0; }));
  EXPECT_OK(in.task.end());
  EXPECT_OK(in.client.put("next", pattern(32 * kMiB, 5)));
  threads.clear();
  EXPECT_TRUE(is_pattern(in.client.get("next")->bytes(), 5));
}

}  // namespace
}  // namespace spillway::testing
