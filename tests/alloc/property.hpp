#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdint>
#include <cstdlib>

namespace spillway::testing {

// Seeded, so that a failure repeats. RC_PARAMS="seed=N max_success=M" explores further.
template <typename Property>
bool holds(const Property& property) {
  ::setenv("RC_PARAMS", "seed=20260101 max_success=100 max_size=200", 0);
  return rc::check(property);
}

// From `least` up to but not including `end`, evenly.
inline std::uint64_t any_of_range(std::uint64_t least, std::uint64_t end) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, end));
}

}  // namespace spillway::testing
