#include "tools/terminal/carve_up_text.hpp"

#include <fmt/format.h>

namespace spillway::tools {

std::string labelled_row(std::string_view label, std::string_view text) {
  return fmt::format("  {:<17}{}\n", label, text);
}

std::string_view pool_label(Pool pool) { return pool == Pool::kOnHeap ? "on-heap" : "off-heap"; }

std::string carve_up_text(const alloc::CarveUp& sizes) {
  std::string text;
  if (sizes.reserved > 0) {
    text += labelled_row("reserved", format_size(sizes.reserved) + ", only counted, not allocated");
  }
  if (sizes.user > 0) {
    text += labelled_row("user memory", format_size(sizes.user) + ", backed on first use");
  }
  for (const Pool which : {Pool::kOnHeap, Pool::kOffHeap}) {
    const alloc::PoolSize& pool = sizes.pool(which);
    if (pool.unified == 0) continue;
    text += labelled_row(
        fmt::format("{} pool", pool_label(which)),
        pool.self_sizing
            ? fmt::format("sizes itself; as things stand, up to {}", format_size(pool.unified))
            : fmt::format("{} unified, of which {} storage region; {} headroom",
                          format_size(pool.unified), format_size(pool.storage_region),
                          format_size(pool.headroom)));
  }
  return text;
}

std::string pools_text(const StoreReport& report) {
  const auto size_of = [](const PoolReport& pool) {
    return alloc::PoolSize{pool.unified, pool.storage_region, pool.headroom, !pool.given};
  };
  return carve_up_text({.pools = {size_of(report.on_heap), size_of(report.off_heap)}});
}

std::string directory_text(const StoreReport& report) {
  return fmt::format("{} now; here up to {} for {} blocks", format_size(report.control_bytes),
                     format_size(report.most_control_bytes), report.most_blocks);
}

}  // namespace spillway::tools
