#include "alloc/sizing.hpp"

#include <string>

namespace spillway::alloc {
namespace {

std::uint64_t scaled(std::uint64_t size, double fraction) {
  return static_cast<std::uint64_t>(static_cast<double>(size) * fraction);
}

Status bad_setting(std::string message) { return {Code::kInvalidArgument, std::move(message)}; }

}  // namespace

PoolSize pool_of(std::uint64_t unified, double storage_fraction) {
  return {unified, scaled(unified, storage_fraction), arena_for(unified) - unified};
}

std::uint64_t unified_within(std::uint64_t arena) {
  const std::uint64_t whole = round_down(arena, kPageSize);
  return (whole - std::min(whole, 2 * kLargeBlock)) / 17 * 16;
}

Result<CarveUp> carve_up(const MemorySettings& settings) {
  if (!(settings.fraction > 0 && settings.fraction <= 1)) {
    return bad_setting("--fraction must be above 0 and at most 1");
  }
  if (!(settings.storage_fraction >= 0 && settings.storage_fraction < 1)) {
    return bad_setting("--storage-fraction must be at least 0 and below 1");
  }
  if (settings.on_heap > kMaxSize || settings.off_heap > kMaxSize || settings.reserved > kMaxSize) {
    return bad_setting("a memory size may be at most " + format_size(kMaxSize));
  }

  CarveUp sizes{
      .pools = {}, .fraction = settings.fraction, .storage_fraction = settings.storage_fraction};
  if (settings.on_heap > 0) {
    const std::uint64_t least = settings.reserved + (settings.reserved + 1) / 2;
    if (settings.on_heap < least) {
      return bad_setting("--on-heap is " + format_size(settings.on_heap) +
                         " but must be at least " + format_size(least) +
                         ", 1.5 times the reserve of " + format_size(settings.reserved) +
                         "; raise it, lower --reserved, or use --memory for a plain pool");
    }
    const std::uint64_t usable = settings.on_heap - settings.reserved;
    sizes.reserved = settings.reserved;
    sizes.pools[0] = pool_of(scaled(usable, settings.fraction), settings.storage_fraction);
    sizes.user = usable - sizes.pools[0].unified;
  }
  sizes.pools[1] = pool_of(settings.off_heap, settings.storage_fraction);
  if (settings.self_sizing) {
    sizes.pools.fill(pool_of(kLeastCeiling, settings.storage_fraction));
    for (PoolSize& pool : sizes.pools) pool.self_sizing = true;
  }
  if (sizes.pools[0].unified == 0 && sizes.pools[1].unified == 0) {
    return bad_setting("both pools are empty; give --memory, --on-heap or --off-heap a size");
  }
  return sizes;
}

}  // namespace spillway::alloc
