#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "spillway/level.hpp"
#include "spillway/units.hpp"

namespace spillway {

// Names of blocks and groups are 1 to this many bytes of UTF-8.
inline constexpr std::size_t kMaxNameLength = 255;

// Says how a block's bytes are to be read; see typed.hpp. The store only keeps it.
using TypeTag = std::uint64_t;
inline constexpr TypeTag kRawBytes = 0;

struct Eviction {
  std::string name;
  std::uint64_t size = 0;
  bool on_disk = false;  // If not, the block is gone.
};

struct AttachOptions {
  // "[USER/]NAME". Empty means $SPILLWAY_STORE, else "default".
  std::string store = {};
  // How long a call may wait for the lock, the disk or the coordinator without progress.
  Timeout timeout = kDefaultTimeout;

  // The callbacks run on the calling thread with no lock held, and must not throw.

  // Told of each block that a call on this client pushes out of memory, in order.
  std::function<void(const Eviction&)> on_eviction = {};
  // Receives warnings, each once. By default they go to standard error. That of a failed spill for
  // another task comes on the thread that ran the spill.
  std::function<void(std::string_view)> on_warning = {};
  // Asked up to twenty times a second during a wait or a long copy; true ends the call with
  // kInterrupted, and then nothing is sealed.
  std::function<bool()> interrupted = {};
};

struct PutOptions {
  // By default MEMORY_AND_DISK_SER, or OFF_HEAP in a store with only that pool.
  std::optional<Level> level = {};
  // A block never evicts its own group. By default `rdd_R_P` is in `rdd_R`, and others in none.
  std::string_view group = {};
  // The block is removed once no attached client owns it; see Client::own().
  bool owned = false;
  // Sealing replaces a block of this name. Readers find the old one or the new, never neither.
  bool replace = false;
  TypeTag type = kRawBytes;
  // Fails with kNoMemory in place of a writer or a view in private memory. A put or a stream, which
  // needs none, may still go to disk.
  bool shared_only = false;
  // So long after its seal, by the wall clock, the block is as if removed. It must be positive.
  std::optional<Timeout> ttl = {};
};

struct GetOptions {
  // How long to wait for the block to be sealed. With 0 a miss is kNotFound, else kTimedOut.
  Timeout wait = Timeout::zero();
  // Whether a block found only on disk may come back into its pool, evicting others.
  bool promote = true;
  // Fails with kNoMemory in place of a private copy of a block that does not come back.
  bool shared_only = false;
};

struct ExecutionOptions {
  // By default the on-heap pool, or the off-heap pool in a store with only that.
  std::optional<Pool> pool = {};
  // How long to wait for other tasks to give up this one's share. By default the client's timeout.
  std::optional<Timeout> wait = {};
};

}  // namespace spillway
