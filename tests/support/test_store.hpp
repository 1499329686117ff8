#pragma once

#include <optional>
#include <string>

#include "shm/coordinator/config.hpp"
#include "spillway/client.hpp"
#include "tests/support/data.hpp"
#include "tests/support/process.hpp"

namespace spillway::testing {

// One plain pool, as `--memory` gives.
coordinator::StoreConfig plain_pool(std::uint64_t size);
std::string unique_store_name();
// With no flush, as a reboot does. Says whether there was one.
bool remove_segment(const std::string& store);

// A real store with a coordinator process of its own. It gets a unique name and a scratch spill
// directory unless the config has them or is persistent. Going out of scope checks the metadata,
// then removes it.
class TestStore {
 public:
  explicit TestStore(coordinator::StoreConfig config);
  explicit TestStore(std::uint64_t pool_size) : TestStore(plain_pool(pool_size)) {}
  TestStore(const TestStore&) = delete;
  TestStore& operator=(const TestStore&) = delete;
  ~TestStore();

  const std::string& name() const { return config_.store; }
  const coordinator::StoreConfig& config() const { return config_; }
  Client attach(AttachOptions options = {}) const {
    options.store = name();
    return Client::attach(std::move(options)).value();
  }
  StoreReport report() const;
  ::testing::AssertionResult check() const;
  // For a test that damages the store on purpose.
  void skip_final_check() { check_at_end_ = false; }

  pid_t coordinator_pid() const { return coordinator_->pid(); }
  // Stops a child of ours with SIGSTOP, at a moment when it does not hold the store's lock.
  [[nodiscard]] bool stop_outside_the_lock(pid_t child) const;
  void kill_coordinator();
  // Kills it and removes the segment, which ends this store.
  void lose_memory();
  // Returns once it has created or adopted the store. `prepare` runs first, in its process.
  void start_coordinator(const std::function<void()>& prepare = {});

 private:
  ScratchDirectory scratch_;
  coordinator::StoreConfig config_;
  std::optional<Child> coordinator_;
  bool check_at_end_ = true;
};

}  // namespace spillway::testing
