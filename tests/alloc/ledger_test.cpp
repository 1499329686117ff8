#include "alloc/ledger.hpp"

#include "tests/alloc/property.hpp"
#include "tests/support/tamper.hpp"

namespace spillway::testing {
namespace {

void fill_at_random(alloc::Ledger& ledger) {
  Tamper::set(ledger.unified, any_of_range(1, 100'003));
  Tamper::set(ledger.storage_region, any_of_range(0, ledger.unified));
  Tamper::set(ledger.storage, any_of_range(0, ledger.unified + 1));
  Tamper::set(ledger.execution, any_of_range(0, ledger.unified - ledger.storage + 1));
  Tamper::set(ledger.active_tasks, any_of_range(1, 8));
}

TEST(Ledger, StorageEvictsJustEnoughAndNeverNeedsWhatExecutionHolds) {
  EXPECT_TRUE(holds([] {
    alloc::Ledger ledger{};
    fill_at_random(ledger);
    const std::uint64_t size = any_of_range(0, ledger.unified + 2);
    const auto shortfall = ledger.storage_shortfall(size);
    RC_ASSERT(shortfall.has_value() == (size <= ledger.free() + ledger.storage));
    if (!shortfall) return;
    Tamper::set(ledger.storage, ledger.storage - *shortfall);
    RC_ASSERT(size <= ledger.free());
    if (*shortfall > 0) RC_ASSERT(size == ledger.free());
  }));
}

TEST(Ledger, ExecutionAsksForNoMoreThanItNeedsNorForTheStorageRegion) {
  EXPECT_TRUE(holds([] {
    alloc::Ledger ledger{};
    fill_at_random(ledger);
    const std::uint64_t size = any_of_range(1, ledger.unified + 2);
    const std::uint64_t shortfall = ledger.execution_shortfall(size);
    Tamper::set(ledger.storage, ledger.storage - shortfall);
    RC_ASSERT(size <= ledger.free() || ledger.storage <= ledger.storage_region);
    if (shortfall > 0) RC_ASSERT(ledger.free() <= size && ledger.storage >= ledger.storage_region);
  }));
}

TEST(Ledger, AGrantStaysWithinTheShareAndOnlyATaskBelowHalfOfItWaits) {
  EXPECT_TRUE(holds([] {
    alloc::Ledger ledger{};
    fill_at_random(ledger);
    const std::uint64_t tasks = ledger.active_tasks;
    const std::uint64_t held = any_of_range(0, ledger.execution / tasks + 1);
    const std::uint64_t size = any_of_range(1, ledger.unified + 2);
    const auto grant = ledger.execution_grant(size, held);
    if (!grant) {
      RC_ASSERT(size > ledger.free());
      RC_ASSERT((held + ledger.free()) * 2 * tasks < ledger.unified - ledger.storage);
      return;
    }
    const std::uint64_t reclaimable =
        ledger.unified - std::min(ledger.storage.get(), ledger.storage_region.get());
    RC_ASSERT(*grant <= size && *grant <= ledger.free());
    RC_ASSERT(*grant == 0 || (held + *grant) * tasks <= reclaimable);
    RC_ASSERT(*grant == size || *grant == ledger.free() ||
              (held + *grant + 1) * tasks > reclaimable);
  }));
}

}  // namespace
}  // namespace spillway::testing
