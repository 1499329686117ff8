#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "iouring/format/location.hpp"
#include "iouring/format/version.hpp"
#include "iouring/spill_options.hpp"
#include "spillway/status.hpp"
#include "spillway/units.hpp"

namespace spillway::iouring {

struct SpillStats {
  std::string_view backend;  // "io_uring" or "threads".
  bool direct = false;
  std::uint64_t used_bytes = 0;
  std::uint64_t limit_bytes = 0;
  std::uint64_t write_submissions = 0;
  std::uint64_t failed_directories = 0;
  std::uint64_t ended_transfers = 0;
};

// Blocks on disk. One thread calls it. Only open() and the destructor wait for I/O; other calls at
// most create, open or size a file. Callbacks run inside poll(), exactly once, and may call back
// into the store.
class SpillStore {
 public:
  struct Setup {
    std::vector<std::string> directories;  // Existing, and this store's alone.
    SpillOptions options;
    std::optional<gid_t> share_with;
    // The copies that an earlier coordinator left and that are still wanted, open streams
    // included. All other spill files and ranges are given back. Foreign file names are left alone.
    std::vector<Location> live;
    Timeout fence_timeout = kDefaultTimeout;
    std::function<void(std::string_view)> warn;
  };

  // Returns only once no I/O of an earlier store on these directories can still land.
  static Result<std::unique_ptr<SpillStore>> open(Setup setup);
  // Waits for the I/O in flight, and runs no callback.
  virtual ~SpillStore() = default;

  // Stores a whole block, of any size from 0. `bytes` must stay mapped until `done`; if they change
  // meanwhile, only this copy is spoiled. No byte outside them is read. Fails with kNoSpace or kIo,
  // leaving nothing to release.
  using WriteDone = std::function<void(Result<Location>)>;
  virtual void write(std::string_view name, std::span<const std::byte> bytes, WriteDone done) = 0;

  // A block whose frames arrive one by one: in any order, and again after a restart. All but the
  // last are whole. The location is final from the start; release it if a frame fails.
  using Done = std::function<void(Status)>;
  virtual Result<Location> begin_stream(std::string_view name) = 0;
  virtual void write_frame(const Location& stream, std::string_view name, std::uint64_t frame,
                           std::span<const std::byte> bytes, Done done) = 0;

  // Fills `into` with whole frames from `first_frame` on, and touches no byte outside it. Fails
  // with kCorrupt if the file is missing or short, or a record is not this block's or is damaged;
  // with kIo if the device failed and a retry might work.
  virtual void read(const Location& from, std::string_view name, std::uint64_t block_size,
                    std::uint64_t first_frame, std::span<std::byte> into, Done done) = 0;

  // Gives a copy's space back in the background, after any I/O on it that is under way.
  virtual void release(const Location& location) = 0;

  // Submits what was queued since the last call, as one batch, and runs the callbacks that are
  // due. Call it after queueing or releasing, and whenever event_fd() is readable.
  virtual void poll() = 0;
  virtual int event_fd() const = 0;

  virtual SpillStats stats() const = 0;
};

// Reads and verifies one whole copy with plain blocking calls, in bounded memory, from any process
// and beside a running store. Fails as read() does.
Status verify_copy(const std::vector<std::string>& directories, std::uint32_t sub_directories,
                   const Location& location, std::string_view name, std::uint64_t block_size);

// For `spillway plan`: each fails with the reason, and leaves nothing behind.
Status probe_io_uring();
Status probe_direct_io(const std::string& directory);

}  // namespace spillway::iouring
