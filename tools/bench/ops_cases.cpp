#include "tools/bench/ops_cases.hpp"

#include <array>

#include "tools/bench/evicting_work.hpp"

namespace spillway::bench {
namespace {

constexpr Work k100kBlocks{.block_size = 64, .blocks = 100'000};
constexpr Work k1mBlocks{.block_size = 64, .blocks = 1'000'000};
constexpr Work kChurnBlocks{.block_size = 200 * kKiB, .blocks = kGiB / (200 * kKiB)};
constexpr Work kOneGiB{.block_size = kMiB, .blocks = 1024};

constexpr auto kOpsCases = std::to_array<OpsCase>({
    {"get", "Get and release, 1 KiB, 10,000 names", "ns", measure_get, small_blocks()},
    {"get-2", "The same from 2 processes together", "ns", measure_get, small_blocks(2)},
    {"put", "Create, copy and seal, 1 KiB", "ns", measure_put, small_blocks()},
    {"put-remove", "Put and remove, 1 KiB", "ns", measure_put_and_remove, small_blocks()},
    {"put-remove-2", "The same from 2 processes together", "ns", measure_put_and_remove,
     small_blocks(2)},
    {"put-remove-16", "The same from 16 processes together", "ns", measure_put_and_remove,
     small_blocks(16)},
    {"put-large", "First puts into a new store, 4 MiB", "MiB/s", measure_first_puts, kLargeBlocks},
    {"memcpy", "The same copies into warm private memory", "MiB/s", measure_memcpy, kLargeBlocks},
    {"churn", "Moved by compaction in a full 1 GiB pool", "bytes/byte", measure_churn,
     kChurnBlocks},
    {"get-100k", "Get among 100,000 blocks", "ns", measure_get_when_full, k100kBlocks},
    {"get-1m", "Get among 1,000,000 blocks", "ns", measure_get_when_full, k1mBlocks},
    {"evict-100k", "Put that evicts, among 100,000 blocks", "ns", measure_evicting_put,
     k100kBlocks},
    {"evict-1m", "Put that evicts, among 1,000,000 blocks", "ns", measure_evicting_put, k1mBlocks},
    {"refuse-100k", "Put refused by its group of 100,000", "ns", measure_refused_put, k100kBlocks},
    {"refuse-1m", "Put refused by its group of 1,000,000", "ns", measure_refused_put, k1mBlocks},
    {"control", "Control memory, 1,000,000 names of 32 bytes", "bytes/block",
     measure_control_memory, k1mBlocks},
    {"attach", "A new process attaches to a 1 GiB pool", "ms", measure_attach, kOneGiB},
    {"start", "Start a store with a 1 GiB pool", "ms", measure_start, kOneGiB},
    {"idle", "Wake-ups of an idle coordinator", "wakeups/s", measure_idle_wakeups, small_blocks()},
});

}  // namespace

std::span<const OpsCase> ops_cases() { return kOpsCases; }

}  // namespace spillway::bench
