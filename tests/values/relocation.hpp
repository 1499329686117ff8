#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "tests/support/test_store.hpp"

namespace spillway::testing {

// Fills a store of this size with other blocks, so that `name` goes to disk.
inline void push_to_disk(const Client& client, const std::string& name, std::uint64_t pool_size) {
  ASSERT_OK(client.put("pusher", pattern(pool_size, 1), {.level = Level::kMemoryOnly}));
  ASSERT_FALSE(client.info(name)->in_memory);
  ASSERT_OK(client.remove("pusher"));
}

inline const std::byte* address_of(const Client& client, const std::string& name) {
  return client.get(name)->bytes().data();
}

// Has `put` write a block under 1 MiB in the middle of an empty 4 MiB pool, then makes a request
// that only fits once compaction has moved that block.
inline void put_and_compact(const Client& client, const std::string& name,
                            const std::function<void()>& put) {
  ASSERT_OK(client.put("front", pattern(2 * kMiB, 1)));
  put();
  ASSERT_OK(client.remove("front"));
  const std::byte* before = address_of(client, name);
  ASSERT_OK(client.put("wide", pattern(3 * kMiB, 2), {.level = Level::kMemoryOnly}));
  ASSERT_EQ(client.report()->counters.evictions, 0U);
  ASSERT_NE(address_of(client, name), before);
}

// Spills `name`, and gives its old place to another block.
inline void spill_and_displace(const Client& client, const std::string& name,
                               std::uint64_t pool_size) {
  const std::byte* before = address_of(client, name);
  push_to_disk(client, name, pool_size);
  ASSERT_OK(client.put("squatter", pattern(client.info(name)->size, 3)));
  ASSERT_NE(address_of(client, name), before);
  ASSERT_TRUE(client.info(name)->in_memory);
}

inline void in_another_process(const TestStore& store,
                               const std::function<void(const Client&)>& body) {
  EXPECT_EQ(Child([&] { body(store.attach()); }).wait(), 0);
}

}  // namespace spillway::testing
