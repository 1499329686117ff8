#include <cstring>
#include <thread>

#include "tests/c/fixture.hpp"

namespace spillway::testing {
namespace {

TEST_F(FromC, ATaskReservesAllocatesAndSealsOnAnyThread) {
  spillway_task* task = nullptr;
  spillway_page* page = nullptr;
  std::thread([&] {
    ASSERT_C_OK(spillway_start_task(client, &task));
    ASSERT_C_OK(spillway_task_allocate(task, kMiB, nullptr, &page));
  }).join();
  std::uint64_t granted = 0;
  ASSERT_C_OK(spillway_task_reserve_up_to(task, kGiB, nullptr, &granted));
  EXPECT_EQ(granted, 7 * kMiB);
  spillway_page* another = page;
  EXPECT_EQ(spillway_task_allocate(task, 1, nullptr, &another), SPILLWAY_NO_MEMORY);
  EXPECT_EQ(another, nullptr);
  EXPECT_TRUE(refused(spillway_task_release(task, kMiB, 3), "pool"));
  ASSERT_C_OK(spillway_task_release(task, kMiB, SPILLWAY_POOL_ON_HEAP));
  EXPECT_EQ(spillway_task_held(task, SPILLWAY_POOL_DEFAULT), 7 * kMiB);
  EXPECT_EQ(spillway_task_held(task, SPILLWAY_POOL_OFF_HEAP) + spillway_task_held(task, 3), 0);

  std::memset(spillway_page_data(page), 'p', spillway_page_size(page));
  EXPECT_TRUE(refused(spillway_page_seal_as(page, "a", 1, kMiB + 1, nullptr), "cannot seal"));
  ASSERT_C_OK(spillway_page_seal_as(page, "a", 1, 3, nullptr));
  EXPECT_EQ(spillway_page_data(page), nullptr);
  std::uint64_t freed = 0;
  ASSERT_C_OK(spillway_task_end(task, &freed));
  EXPECT_EQ(freed, 6 * kMiB);
  EXPECT_TRUE(refused(spillway_task_reserve_up_to(task, 1, nullptr, &granted), "spent"));
  spillway_task_free(task);
  spillway_page_free(page);
  EXPECT_EQ(get("a"), "ppp");
}

TEST_F(FromC, AConsumerSpillsForItsOwnTaskAndIfItOptsInForOthers) {
  struct Holder {
    spillway_consumer* consumer = nullptr;
    bool fails = false;
  } holder;
  const spillway_spill_callback spill = [](void* context, std::uint64_t wanted) {
    const Holder& self = *static_cast<Holder*>(context);
    return self.fails ? spillway_fail(SPILLWAY_NO_SPACE, "no disk", SPILLWAY_STRLEN)
                      : spillway_consumer_release(self.consumer, wanted);
  };
  spillway_task* task = nullptr;
  ASSERT_C_OK(spillway_start_task(client, &task));
  auto options = sized<spillway_execution_options>();
  options.flags = SPILLWAY_SPILL_FOR_OTHER_TASKS;
  ASSERT_C_OK(spillway_task_add_consumer(task, spill, &holder, &options, &holder.consumer));
  std::uint64_t granted = 0;
  EXPECT_TRUE(refused(spillway_task_reserve_up_to(task, 1, &options, &granted), "flags"));
  ASSERT_C_OK(spillway_consumer_reserve_up_to(holder.consumer, 8 * kMiB, &granted));

  spillway_page* page = nullptr;
  holder.fails = true;
  EXPECT_TRUE(fails(spillway_consumer_allocate(holder.consumer, kMiB, &page), SPILLWAY_NO_SPACE,
                    "no disk"));
  holder.fails = false;
  ASSERT_C_OK(spillway_consumer_allocate(holder.consumer, kMiB, &page));
  EXPECT_EQ(spillway_consumer_held(holder.consumer), 8 * kMiB);

  spillway_task* other = nullptr;
  ASSERT_C_OK(spillway_start_task(client, &other));
  options.flags = 0;
  options.wait_ms = SPILLWAY_FOREVER;
  ASSERT_C_OK(spillway_task_reserve_up_to(other, 4 * kMiB, &options, &granted));
  EXPECT_EQ(granted, 4 * kMiB);
  EXPECT_EQ(spillway_consumer_held(holder.consumer), 4 * kMiB);
  spillway_task_free(task);
  spillway_task_free(other);
  spillway_consumer_free(holder.consumer);
  spillway_page_free(page);
}

}  // namespace
}  // namespace spillway::testing
