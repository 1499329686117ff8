#include "shm/report/processes.hpp"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "shm/os/pid_namespace.hpp"

namespace spillway::report {
namespace {

bool proc_shows_our_pids() {
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self", unknown) == std::to_string(::getpid());
}

// What follows the key in /proc/PID/status, or nothing.
std::string status_field(std::int64_t pid, std::string_view key) {
  std::ifstream lines("/proc/" + std::to_string(pid) + "/status");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return {};
}

}  // namespace

Processes::Processes()
    : own_namespace_(os::own_pid_namespace()), proc_is_ours_(proc_shows_our_pids()) {}

void Processes::find_those_of_other_namespaces() {
  foreign_.emplace();
  if (!proc_is_ours_) return;
  std::error_code failed;
  for (std::filesystem::directory_iterator entry("/proc", failed), end; !failed && entry != end;
       entry.increment(failed)) {
    const std::int64_t pid = std::strtoll(entry->path().filename().c_str(), nullptr, 10);
    const std::uint64_t theirs = os::pid_namespace_of((entry->path() / "ns/pid").c_str());
    if (pid == 0 || theirs == 0 || theirs == own_namespace_) continue;
    const std::string pids = status_field(pid, "NSpid:");  // The innermost comes last.
    const std::int64_t inner = std::strtoll(&pids[pids.rfind('\t') + 1], nullptr, 10);
    foreign_->emplace(NamespaceAndPid(theirs, inner), pid);
  }
}

std::optional<std::int64_t> Processes::local_pid(const segment::Slot& slot) {
  const NamespaceAndPid theirs(slot.pid_namespace, slot.pid);
  if (theirs.first == own_namespace_ || theirs.first == 0 || own_namespace_ == 0)
    return theirs.second;
  if (!foreign_) find_those_of_other_namespaces();
  const auto found = foreign_->find(theirs);
  return found == foreign_->end() ? std::nullopt : std::optional(found->second);
}

bool Processes::is_stopped(const segment::Slot& slot) {
  const std::optional<std::int64_t> pid = local_pid(slot);
  if (!proc_is_ours_ || !pid || slot.pid_namespace == 0) return false;
  const std::string state = status_field(*pid, "State:\t");
  return state.starts_with('T') || state.starts_with('t');
}

}  // namespace spillway::report
