#include <gtest/gtest.h>

#include <memory>

#include "shm/report/figures.hpp"
#include "shm/segment/layout/statistics.hpp"

namespace spillway::testing {
namespace {

TEST(LatencyBuckets, AreEightToADoublingAndEndAtTheirBound) {
  const std::pair<std::uint64_t, std::uint64_t> bounds[] = {
      {0, 0},   {7, 7},       {8, 8},       {15, 15},           {16, 17},
      {17, 17}, {1023, 1023}, {1024, 1151}, {100'000, 106'495}, {UINT64_MAX, (1ULL << 42) - 1}};
  for (const auto& [ns, bound] : bounds) {
    const auto histogram = std::make_unique<segment::LatencyHistogram>();
    histogram->record(ns);
    const LatencyReport latency = figures::latency_report(*histogram);
    ASSERT_EQ(latency.buckets.size(), 1U);
    EXPECT_EQ(latency.buckets[0].upper_ns, bound) << ns;
    EXPECT_EQ(latency.max_ns, ns);
  }
}

}  // namespace
}  // namespace spillway::testing
