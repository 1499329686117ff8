#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "spillway/status.hpp"

namespace spillway::testing {

// Incompressible bytes that depend on the seed and on each one's position, `from` being the first.
void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed, std::uint64_t from = 0);
std::vector<std::byte> pattern(std::size_t size, std::uint64_t seed);
bool is_pattern(std::span<const std::byte> bytes, std::uint64_t seed, std::uint64_t from = 0);

// For a Status or a Result.
template <typename Outcome>
::testing::AssertionResult succeeded(const Outcome& outcome) {
  if (outcome.ok()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << outcome.message();
}

}  // namespace spillway::testing

#define EXPECT_OK(outcome) EXPECT_TRUE(::spillway::testing::succeeded(outcome))
#define ASSERT_OK(outcome) ASSERT_TRUE(::spillway::testing::succeeded(outcome))
