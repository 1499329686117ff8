#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "shm/report/figures.hpp"
#include "tests/support/command.hpp"

namespace spillway::testing {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

inline const std::vector<std::string> kHostileNames{
    "../../x", "%s%n{}",      "<img src=x onerror=document.body.remove()>", "a\"b\\", "two\nlines",
    "\x1b[2J", "données 数据"};

// 56 MiB, so that a cell of the bar is 1 MiB.
inline StoreReport sample_report() {
  StoreReport report;
  report.store = "ada/cache";
  report.coordinator_alive = true;
  report.coordinator_pid = 100;
  report.on_heap = {.unified = 56 * kMiB,
                    .storage_region = 28 * kMiB,
                    .storage_used = 32 * kMiB,
                    .in_flight = 2 * kMiB,
                    .execution_used = 8 * kMiB,
                    .free = 16 * kMiB,
                    .given = 56 * kMiB};
  report.off_heap.given = 0;
  report.groups = {{"rdd_1", Level::kMemoryAndDisk, 6, 2, 8, 2 * kMiB, 4 * kMiB}};
  report.workers = {{.slot = 1,
                     .pid = 200,
                     .command = "loader",
                     .alive = true,
                     .waiting_for = "",
                     .local_pid = 200}};
  report.last_minute = report.sizing.gets = {.memory_hits = 5, .disk_hits = 5};
  for (const double multiple : figures::kCurveMultiples) {
    report.sizing.curve.push_back(
        {static_cast<std::uint64_t>(multiple * 56 * kMiB), std::min(1.0, multiple / 2)});
  }
  report.sizing.advised = {112 * kMiB, 1};
  report.disk.directories = {"/spill"};
  report.disk.backend = "io_uring";
  report.disk.write_latency = {
      {{100'000, 90}, {2'000'000, 9}, {64'000'000, 1}}, 100, 87'000'000, 60'000'000};
  return report;
}

inline std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

inline bool is_installed(const std::string& program) {
  return RunningCommand({"sh", "-c", "command -v \"$0\"", program}).wait().status == 0;
}

inline std::string monitoring_manual() {
  return file_contents(SPILLWAY_DOCS "/operating/monitoring.md");
}

}  // namespace spillway::testing
