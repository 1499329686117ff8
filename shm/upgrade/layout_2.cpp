// All that is known of layout 2 beyond its description. The numbers are those of release 0.2.0 on a
// 64-bit machine, and must not follow today's structs.

#include "shm/upgrade/layout_2.hpp"

#include "shm/segment/layout/preamble.hpp"

namespace spillway::upgrade {

segment::Description describe_layout_2(OldBytes& bytes) {
  using segment::Field;
  segment::Description found{};
  bytes.copy(
      sizeof(segment::Preamble),
      std::as_writable_bytes(std::span(&found, 1)).first(offsetof(segment::Description, leases)));
  constexpr std::uint64_t kControl = 20480;
  bytes.require(found.version == 1 && found.journal.origin == kControl + 957120,
                "its description is not that of its layout");
  const auto control = [](std::uint64_t member) { return Field{kControl + member, 0, 8}; };
  const std::uint64_t groups = found.groups.expected_blocks.offset - 72;
  const auto group = [&](std::uint64_t member) { return Field{groups + member, 376, 8}; };

  found.leases = {.ends = group(80), .by_host_clock = 0};
  found.lost_blocks = group(96);
  found.disk = {
      .limit = control(819592), .compress = control(819624), .evict_when_full = control(819600)};
  found.unsaved = {.changed_since = control(890176), .taken_since = control(890296)};
  return found;
}

}  // namespace spillway::upgrade
