#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <utility>

#include "shm/coordinator/config.hpp"
#include "spillway/status.hpp"

namespace spillway::tools {

// A store that lasts as long as this object, and is removed even if this process is killed.
// A keeper, our child, runs the coordinator and starts another if that one dies. Both are in a
// session of their own, out of reach of Ctrl-C. So wait for other children by pid, not with -1.
class PrivateStore {
 public:
  // Forks, so call it before starting threads. Returns once workers can attach. Unless the config
  // names the store it is "PURPOSE-PID-RANDOM". Fails with kAlreadyExists rather than adopt one.
  static Result<PrivateStore> start(coordinator::StoreConfig config, std::string_view purpose);

  PrivateStore(PrivateStore&& other) noexcept
      : name_(std::move(other.name_)),
        owner_(other.owner_),
        keeper_(std::exchange(other.keeper_, -1)) {}
  PrivateStore& operator=(PrivateStore&&) = delete;
  // Returns once the store is gone. Does nothing in a forked child.
  ~PrivateStore();

  // Fit for AttachOptions::store.
  const std::string& name() const { return name_; }

 private:
  PrivateStore(std::string name, pid_t owner, pid_t keeper)
      : name_(std::move(name)), owner_(owner), keeper_(keeper) {}

  std::string name_;
  pid_t owner_;
  pid_t keeper_;
};

}  // namespace spillway::tools
