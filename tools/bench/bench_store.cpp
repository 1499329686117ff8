#include "tools/bench/bench_store.hpp"

#include <sys/resource.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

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

WorkerUsage usage_of(int who) {
  rusage usage{};
  getrusage(who, &usage);
  return {std::chrono::seconds(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
              std::chrono::microseconds(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec),
          static_cast<std::uint64_t>(usage.ru_inblock) * 512};
}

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

DiskReport BenchStore::drain() const {
  DiskReport disk = report().disk;
  for (auto progress = Clock::now(); disk.pending_writes != 0;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const std::uint64_t written = disk.spilled_blocks;
    disk = report().disk;
    if (disk.spilled_blocks != written) progress = Clock::now();
    if (Clock::now() - progress > kDefaultTimeout) {
      fail(Code::kTimedOut, std::to_string(disk.pending_writes) + " writes never finished");
    }
  }
  return disk;
}

std::vector<std::string> BenchStore::empty_pool(std::uint64_t pool_size) const {
  const Client client = attach();
  if (!client.create("whole pool", alloc::round_down(pool_size, alloc::kPageSize))
           ->in_shared_memory())
    fail(Code::kIo, "the pool could not be emptied before reading back");
  return drain().directories;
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
