#include <gmock/gmock.h>

#include <map>

#include "examples/group_by/rows.hpp"
#include "spillway/typed.hpp"
#include "tests/support/command.hpp"
#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

using ::testing::HasSubstr;

// As `spillway run` starts it.
RunningCommand start_worker(const TestStore& store, int rank, int workers, const char* size) {
  return RunningCommand({SPILLWAY_GROUP_BY, size},
                        {.environment = {{"SPILLWAY_STORE", store.name()},
                                         {"SPILLWAY_RANK", std::to_string(rank)},
                                         {"SPILLWAY_WORKERS", std::to_string(workers)}}});
}

TEST(GroupBy, TwoWorkersSpillAndAgreeWithTheInput) {
  const TestStore store(16 * kMiB);
  RunningCommand first = start_worker(store, 0, 2, "64");
  RunningCommand second = start_worker(store, 1, 2, "64");
  const CommandResult other = second.wait();
  ASSERT_EQ(other.status, 0) << other;
  const CommandResult result = first.wait();
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, HasSubstr("4194304 rows in 524288 groups"));
  EXPECT_THAT(result.out, HasSubstr("the answer is right"));
  EXPECT_THAT(result.out, ::testing::Not(HasSubstr("after 2 spills")));
  EXPECT_TRUE(eventually([&] { return store.report().on_heap.execution_used == 0; }));
}

TEST(GroupBy, GivesTheSumsOfAPlainMap) {
  const TestStore store(16 * kMiB);
  ASSERT_EQ(start_worker(store, 0, 1, "1").wait().status, 0);
  std::map<std::uint64_t, std::uint64_t> expected;
  for (std::uint64_t number = 0; number < grouping::Input::kRowsInPartition; ++number) {
    const grouping::Row row = grouping::Input{1}.row(number);
    expected[row.key] += row.value;
  }
  const Client client = store.attach();
  std::map<std::uint64_t, std::uint64_t> answer;
  for (std::uint64_t bucket = 0; bucket < grouping::Input{1}.buckets(); ++bucket) {
    const std::string name = "group-by/answer-" + std::to_string(bucket);
    for (const grouping::Row& row : get_array<grouping::Row>(client, name).value())
      ASSERT_TRUE(answer.emplace(row.key, row.value).second);
  }
  EXPECT_TRUE(answer == expected);

  EXPECT_THAT(start_worker(store, 0, 1, "1").wait().err, HasSubstr("used for a group-by already"));
  EXPECT_THAT(start_worker(store, 0, 1, "1x").wait().err, HasSubstr("not a number"));
}

}  // namespace
}  // namespace spillway::testing
