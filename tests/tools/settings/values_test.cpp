#include "tools/settings/values.hpp"

#include "tests/tools/fixture.hpp"

namespace spillway::testing {
namespace {

TEST(Values, SizesTakeSparksSpellingsAndOthers) {
  const std::pair<const char*, std::uint64_t> sizes[] = {{"0", 0},
                                                         {"4096", 4096},
                                                         {"7b", 7},
                                                         {"1k", kKiB},
                                                         {"3KB", 3 * kKiB},
                                                         {" 512MiB\t", 512 * kMiB},
                                                         {"2 GB", 2 * kGiB},
                                                         {"1.5g", 1536 * kMiB},
                                                         {".5Gi", 512 * kMiB},
                                                         {"0.1k", 102},
                                                         {"2\u00a0t", 2048 * kGiB},
                                                         {"9223372036854775807", INT64_MAX}};
  for (const auto& [text, bytes] : sizes) EXPECT_EQ(*settings::parse_size(text), bytes) << text;
}

TEST(Values, ABadSizeGetsItsLikelyFix) {
  const std::pair<const char*, const char*> fixes[] = {
      {"", "missing"},        {"1,5g", "comma is ambiguous"},
      {"1.5", "add a unit"},  {"\"2g\"", "quotes"},
      {"-1g", "negative"},    {"2g # all", "line of its own"},
      {"2 gigs", "512m"},     {"1e9", "512m"},
      {"8192p", "too large"}, {"99999999999999999999", "too large"}};
  for (const auto& [text, fix] : fixes) {
    EXPECT_THAT(settings::parse_size(text).message(), HasSubstr(fix)) << text;
  }
}

TEST(Values, DurationsCountSecondsUnlessTheyHaveAUnit) {
  EXPECT_EQ(settings::parse_duration("2")->count(), 2000);
  EXPECT_EQ(settings::parse_duration("0.25s")->count(), 250);
  EXPECT_EQ(settings::parse_duration("40ms")->count(), 40);
  EXPECT_EQ(settings::parse_duration("1.5m")->count(), 90'000);
  EXPECT_EQ(settings::parse_duration("Forever")->count(), kForever.count());
  EXPECT_EQ(settings::parse_duration("99999999999999999999h")->count(), kForever.count());
  EXPECT_FALSE(settings::parse_duration("-1"));
  EXPECT_FALSE(settings::parse_duration("soon"));
}

TEST(Values, NumbersAreFiniteAndCountsInRange) {
  EXPECT_EQ(*settings::parse_number("6e-1"), 0.6);
  EXPECT_FALSE(settings::parse_number("nan"));
  EXPECT_FALSE(settings::parse_number("inf"));
  EXPECT_THAT(settings::parse_number("60%").message(), HasSubstr("0.6"));
  EXPECT_EQ(*settings::parse_count("10", 1, 10), 10U);
  EXPECT_THAT(settings::parse_count("11", 1, 10).message(), HasSubstr("from 1 to 10"));
  EXPECT_FALSE(settings::parse_count("-1"));
}

}  // namespace
}  // namespace spillway::testing
