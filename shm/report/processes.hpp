#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "shm/segment/layout/records.hpp"

namespace spillway::report {

// What /proc tells of the processes in a store's slots, at about one moment.
class Processes {
 public:
  Processes();

  // The pid by which this process would signal that one. Empty if it cannot see it.
  std::optional<std::int64_t> local_pid(const segment::Slot& slot);
  // By a signal or a debugger. False if that cannot be told.
  bool is_stopped(const segment::Slot& slot);

 private:
  using NamespaceAndPid = std::pair<std::uint64_t, std::int64_t>;
  void find_those_of_other_namespaces();

  std::uint64_t own_namespace_;
  bool proc_is_ours_;  // A /proc of another namespace has other processes under the same pids.
  std::optional<std::map<NamespaceAndPid, std::int64_t>> foreign_;
};

}  // namespace spillway::report
