#pragma once

#include <memory>
#include <string>

#include "shm/coordinator/config.hpp"
#include "spillway/status.hpp"

namespace spillway::coordinator {

// Does a store's slow work: disk I/O, compaction and reaping. It logs through spdlog's default
// logger, whose level it reads at start, and installs no signal handler.
class Coordinator {
 public:
  // Creates the store, or adopts it if its coordinator is dead, first upgrading an earlier layout.
  // Workers can attach on return. Fails with kAlreadyExists if a coordinator runs. A failure leaves
  // no new segment or directory behind, and an existing store with all that it held. It starts
  // threads, so fork before it.
  static Result<std::unique_ptr<Coordinator>> start(const StoreConfig& config);
  // Leaves the store for the next coordinator, unless run() removed it.
  ~Coordinator();

  // Serves until request_stop() or `spillway stop`, or until the segment's file is deleted and its
  // last worker has gone. If the last save fails, only request_stop() ends it.
  Status run();

  enum class Exit : std::uint8_t { kRemoveStore = 1, kKeepStore };
  // From any thread or signal handler.
  void request_stop(Exit how);

  bool adopted() const;
  const alloc::CarveUp& sizes() const;  // At the store's start.
  std::string store() const;            // "USER/NAME".

 private:
  struct State;
  explicit Coordinator(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace spillway::coordinator
