#include "tools/bench/bench_store.hpp"

#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>

namespace spillway::bench {
namespace {

// From a file of "KEY: NUMBER" lines; 0 if it has no such line.
std::uint64_t proc_field(const std::filesystem::path& path, const std::string& key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key + ":")) return std::stoull(line.substr(key.size() + 1));
  }
  return 0;
}

Duration cpu_time_of(pid_t pid) {
  clockid_t clock = 0;
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0) {
    fail(Code::kIo, "cannot read the CPU time of the coordinator, process " + std::to_string(pid));
  }
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

}  // namespace

BenchStore::BenchStore(const coordinator::StoreConfig& config)
    : store_(tools::PrivateStore::start(config, "bench").value()),
      monitor_(report::Monitor::open(store_.name()).value()) {}

StoreReport BenchStore::report() const {
  StoreReport report = monitor_.report().value();
  if (!report.coordinator_alive || report.counters.coordinator_starts > 1) {
    fail(Code::kIo, "the coordinator died during the benchmark");
  }
  if (report.disk.write_errors + report.disk.read_errors != 0) {
    fail(Code::kIo, "the disk failed during the benchmark: " + report.disk.last_error);
  }
  return report;
}

CoordinatorUsage BenchStore::coordinator_usage() const {
  const auto pid = static_cast<pid_t>(report().coordinator_pid);
  const std::filesystem::path process = "/proc/" + std::to_string(pid);
  CoordinatorUsage usage{.cpu = cpu_time_of(pid),
                         .device_bytes_read = proc_field(process / "io", "read_bytes"),
                         .device_bytes_written = proc_field(process / "io", "write_bytes")};
  for (const auto& thread : std::filesystem::directory_iterator(process / "task")) {
    usage.context_switches += proc_field(thread.path() / "status", "voluntary_ctxt_switches") +
                              proc_field(thread.path() / "status", "nonvoluntary_ctxt_switches");
  }
  return usage;
}

}  // namespace spillway::bench
