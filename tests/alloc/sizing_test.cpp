#include "alloc/sizing.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace spillway::testing {
namespace {

TEST(Sizing, AOneGibibyteHeapGivesSparksFigures) {
  const alloc::CarveUp sizes = alloc::carve_up({}).value();
  EXPECT_EQ(sizes.pool(Pool::kOnHeap).unified, 455501414);
  EXPECT_EQ(sizes.pool(Pool::kOnHeap).storage_region, 227750707);
  EXPECT_EQ(sizes.pool(Pool::kOffHeap).unified, 512 * kMiB);
  EXPECT_EQ(sizes.reserved + sizes.user + sizes.pool(Pool::kOnHeap).unified, kGiB);
}

TEST(Sizing, RefusesSettingsThatMakeNoStore) {
  EXPECT_TRUE(alloc::carve_up({.on_heap = 450 * kMiB}).ok());
  for (const alloc::MemorySettings& bad :
       std::initializer_list<alloc::MemorySettings>{{.on_heap = 450 * kMiB - 1},
                                                    {.on_heap = 0, .off_heap = 0},
                                                    {.off_heap = UINT64_MAX},
                                                    {.fraction = 0},
                                                    {.fraction = 1.01},
                                                    {.fraction = NAN},
                                                    {.storage_fraction = 1},
                                                    {.storage_fraction = -0.1}}) {
    EXPECT_EQ(alloc::carve_up(bad).code(), Code::kInvalidArgument);
  }
}

TEST(Sizing, ChargesWholeLinesAndFromSixtyFourKibibytesWholePages) {
  EXPECT_EQ(alloc::charge_for(0), 0);
  EXPECT_EQ(alloc::charge_for(1), 64);
  EXPECT_EQ(alloc::charge_for(65472), 65472);
  EXPECT_EQ(alloc::charge_for(65473), 65536);
  EXPECT_EQ(alloc::charge_for(65537), 69632);
}

}  // namespace
}  // namespace spillway::testing
