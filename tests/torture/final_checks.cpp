#include "tests/torture/final_checks.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "shm/coordinator/admin/admin.hpp"
#include "tests/support/process.hpp"

namespace spillway::torture {
namespace {

std::uint64_t count_spill_files(const std::vector<std::string>& directories) {
  std::uint64_t count = 0;
  for (const std::string& directory : directories) {
    for (const auto& file : std::filesystem::recursive_directory_iterator(directory)) {
      count += file.path().filename().string().starts_with("spill_") ? 1 : 0;
    }
  }
  return count;
}

// Empty if nothing is.
std::string still_in_use(const StoreReport& report, const segment::Segment& segment) {
  const segment::Control& control = segment.control;
  segment.catch_up().throw_if_error();
  const alloc::Id last_staged = segment.extents[segment::kStagingTopRow].links.by_address.previous;
  const std::initializer_list<std::pair<const char*, std::uint64_t>> uses{
      {"storage bytes", report.on_heap.storage_used + report.off_heap.storage_used},
      {"execution bytes", report.on_heap.execution_used + report.off_heap.execution_used},
      {"directory entries", control.blocks.used - (segment::kFirstBlockRow - 1)},
      {"long names", control.name_tails.used},
      {"groups", control.groups.used - segment::kUngrouped},
      {"tasks", control.tasks.used},
      {"frames", control.staging.frames.empty() ? 0 : 1},
      {"staged extents", last_staged == segment::kStagingBottomRow ? 0 : 1},
      {"disk bytes", report.disk.used_bytes},
      {"spill files", count_spill_files(report.disk.directories)}};
  std::string text;
  for (const auto& [what, count] : uses) {
    if (count != 0) text += fmt::format(" {} {};", count, what);
  }
  return text;
}

}  // namespace

void require_sound_metadata(const std::string& store, std::chrono::seconds hang_timeout) {
  const auto checked = coordinator::check_store(store, hang_timeout);
  allow(checked, "check");
  if (!checked->problems.empty()) throw Failure("check: " + checked->problems.front());
}

void require_recorded_blocks(Record& record, const Client& client) {
  for (std::size_t index = 0; index < kNames; ++index) {
    record.resolve(client, index);
    if (record.names[index].latest().owned) {
      throw Failure("leak: owned block " + block_name(index) + " outlived its owners");
    }
  }
}

void require_nothing_left(const Client& client, const segment::Segment& segment,
                          std::chrono::seconds hang_timeout) {
  for (std::size_t index = 0; index < kNames; ++index) {
    const std::string group = group_of(index);
    if (group.empty()) {
      allow(client.remove(block_name(index)), "remove", Code::kNotFound);
    } else {
      allow(client.remove_group(group), "remove_group");
    }
  }
  for (std::size_t index = 0; index < kComputedNames; ++index) {
    allow(client.remove(computed_name(index)), "remove", Code::kNotFound);
  }
  std::string left;
  const auto empty = [&] {
    left = still_in_use(client.report().value(), segment);
    return left.empty();
  };
  if (!testing::eventually(empty, hang_timeout)) throw Failure("leak:" + left);
}

}  // namespace spillway::torture
