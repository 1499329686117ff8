#include "tests/crash/scenario.hpp"

namespace spillway::testing {
namespace {

constexpr Timeout kLongTtl = std::chrono::hours(24);
constexpr PutOptions kOnDiskOnly{.level = Level::kDiskOnly};

void put_with_a_ttl(const Client& client, const Arm& arm) {
  must_put(client, "small", 100, {.ttl = kLongTtl});
  arm();
  must_put(client, "small", 200, {.replace = true, .ttl = kLongTtl / 2});
  must_put(client, "large", 5000, {.ttl = kLongTtl});
}

void put_over_an_expired_block(const Client& client, const Arm& arm) {
  must_put(client, "a", 100, {.ttl = Timeout(1)});
  ASSERT_TRUE(eventually([&] { return !client.contains("a"); }));
  arm();
  must_put(client, "a", 200);
}

void let_a_block_expire(const Client& client, const Arm& arm) {
  must_put(client, "kept", 100, {.ttl = kLongTtl});
  arm();
  must_put(client, "a", 200, {.ttl = Timeout(1)});
  EXPECT_TRUE(eventually([&] { return client.report()->blocks == 1; }));
}

void remove_a_prefix(const Client& client, const Arm& arm) {
  must_put(client, "a/1", 100, {.ttl = kLongTtl});
  must_put(client, "b/1", 200);
  arm();
  EXPECT_OK(client.remove_prefix("a/"));
}

void fill_the_disk(const Client& client, const Arm& arm) {
  must_put(client, "a", 40'000, kOnDiskOnly);
  arm();
  must_put(client, "b", 50'000, kOnDiskOnly);
}

// Their pack goes only once both have a new location.
void thin_out_a_pack(const Client& client, const Arm& arm) {
  must_put(client, "a", 1000, kOnDiskOnly);
  must_put(client, "removed", 500'000, kOnDiskOnly);
  must_put(client, "b", 2000, kOnDiskOnly);
  arm();
  EXPECT_OK(client.remove("removed"));
  EXPECT_TRUE(eventually([&] { return client.report()->disk.used_bytes < 100'000; }));
}

void fill_the_directory_from_disk(const Client& client, const Arm& arm) {
  must_put(client, "cold", 100, kOnDiskOnly);
  for (std::uint32_t i = 1; i < CrashStore::kMaxBlocks; ++i)
    must_put(client, std::to_string(i), 0, {});
  arm();
  must_put(client, "new", 0, {});
}

// A coordinator takes these over from its predecessor.
void evict_at_a_small_limit(const segment::Segment& segment) {
  segment.control.statistics.disk.evict_when_full.set(1);
  segment.control.statistics.disk.given_limit.set(64 * kKiB);
}

std::uint64_t expirations(const StoreReport& report) { return report.counters.expirations; }
std::uint64_t disk_evictions(const StoreReport& report) { return report.counters.disk_evictions; }

std::vector<Scenario> cleaning_scenarios() {
  using enum Victim;
  return {
      {"PutWithTtl", kWorker, put_with_a_ttl, {{"small", 100, 200}, {"large", kAbsent, 5000}}},
      {"PutOverExpired", kWorker, put_over_an_expired_block, {{"a", kAbsent, 200}}, expirations},
      {"RemovePrefix", kWorker, remove_a_prefix, {{"a/1", 100, kAbsent}, {"b/1", 200, 200}}},
      {"EvictForAnEntry",
       kWorker,
       fill_the_directory_from_disk,
       {{"cold", 100, kAbsent}, {"new", kAbsent, 0}, {"1", 0, 0}},
       disk_evictions,
       evict_at_a_small_limit},
      {"Expire", kCoordinator, let_a_block_expire, {{"a", 0, kAbsent}, {"kept", 0, 100}}},
      {"Repack", kCoordinator, thin_out_a_pack, {{"a", 0, 1000}, {"b", 0, 2000}}},
      {"EvictFromDisk",
       kCoordinator,
       fill_the_disk,
       {{"a", 0, kAbsent}, {"b", 0, 50'000}},
       disk_evictions,
       evict_at_a_small_limit},
  };
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(OfCleaning, DeathAtEveryPoint, ::testing::ValuesIn(cleaning_scenarios()),
                         scenario_label);

}  // namespace spillway::testing
