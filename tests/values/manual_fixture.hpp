#pragma once

#include <cstdlib>

#include "tests/support/test_store.hpp"

// The manual says `assert`, which must check in every build.
#undef assert
#define assert(...) ASSERT_TRUE(static_cast<bool>(__VA_ARGS__))

// What the manual's examples take for granted: the store of its first page, and `client`.
class Manual : public testing::Test {
 protected:
  Manual() { ::setenv("SPILLWAY_STORE", store_.name().c_str(), 1); }
  ~Manual() override { ::unsetenv("SPILLWAY_STORE"); }

 private:
  static spillway::coordinator::StoreConfig config() {
    return {.memory = spillway::alloc::MemorySettings{
                .on_heap = 80 * spillway::kMiB, .off_heap = 0, .reserved = 0}};
  }

  spillway::testing::TestStore store_{config()};

 protected:
  spillway::Client client = store_.attach();
};

#pragma GCC diagnostic ignored "-Wshadow"  // The first example attaches a `client` of its own.
