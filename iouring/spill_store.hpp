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

#include "iouring/files/request.hpp"
#include "iouring/format/location.hpp"
#include "iouring/format/version.hpp"
#include "iouring/read/frames.hpp"
#include "iouring/spill_options.hpp"
#include "spillway/status.hpp"
#include "spillway/units.hpp"

namespace spillway::iouring {

struct SpillStats {
  std::string_view backend;  // "io_uring" or "threads".
  bool direct = false;
  std::uint64_t used_bytes = 0;
  std::uint64_t copy_bytes = 0;  // Of those, what the copies that are not released fill.
  std::uint64_t dead_bytes = 0;  // And what repacking could free.
  std::uint64_t write_submissions = 0;
  std::uint64_t failed_directories = 0;
  std::uint64_t ended_writes = 0;
  std::uint64_t lost_files = 0;  // Only rises.
  bool reclaiming = false;       // Files are about to be removed.
};

// Blocks on disk. One thread calls it, and a thread of its own does the work. Only open(),
// make_durable(), write_again() and the destructor wait for a file system.
class SpillStore {
 public:
  struct Setup {
    std::vector<std::string> directories;  // This store's alone.
    SpillOptions options;
    std::optional<gid_t> share_with;
    // The copies that an earlier coordinator left and that are still wanted, open streams
    // included. All other spill files are removed. Foreign file names are left alone.
    std::vector<Location> live;
    Timeout fence_timeout = kDefaultTimeout;
    int held_fence = -1;     // See Fence::take().
    bool read_only = false;  // Then no file is locked or changed, and every write fails.
    std::function<void(std::string_view)> warn;  // From any thread.
    // Makes a directory fit for use again after a deletion, on the store's thread. It is not
    // asked to replace one that may only be unmounted. With it, deletions are watched for.
    std::function<Status(std::size_t directory)> restore_directory;
  };

  // Returns only once no I/O of an earlier store on these directories can still land.
  static Result<std::unique_ptr<SpillStore>> open(Setup setup);
  // Waits for the I/O in flight, and finishes no request.
  virtual ~SpillStore() = default;

  // Queues a request, which is done within a later poll().
  virtual void write(WriteRequest& request) = 0;
  // If it still waits at the next poll(), it becomes part of the round; see WriteRequest::repacks.
  virtual void hurry(WriteRequest& request) = 0;

  // From any thread, and waits for the disk. It finds the file though its directory was renamed.
  virtual Result<SpillFile> open_for_reading(std::uint32_t file, bool direct) const = 0;

  // A file is removed in the background once it has no copy left, and no write is queued for it.
  virtual void release(const Location& location) = 0;
  // Its share of SpillStats::copy_bytes.
  virtual std::uint64_t size_of(const Location& location) const = 0;

  // A write that finds no room, under the limit or on any volume, waits, and later ones wait behind
  // it. This is what it lacks as of the last poll(), or 0. Space on its way back is waited for
  // first, so after a release() it is 0 until that has returned.
  virtual std::uint64_t shortfall() const = 0;
  // Fails that write with kNoSpace, and any that follow it and lack as much. Follow with poll().
  virtual void refuse_for_lack_of_room() = 0;

  // From any thread, and waits for the disk. What has been written to these files, and the
  // directory entries that lead to them, then survive a power cut. A file that fails counts as
  // lost, and one that is gone fails only the first time.
  virtual Status make_durable(std::span<const std::uint32_t> files) = 0;
  // From any thread. Linux reports a failed write-back once, so the later syncs of such a file say
  // nothing of the bytes that it had, until it has been written again.
  virtual bool has_failed_to_sync(std::uint32_t file) = 0;
  // From any thread, and waits for the disk. Durably replaces a file that takes no more writes with
  // a copy of what can be read of it, which may be only in the page cache.
  virtual Status write_again(std::uint32_t file, const std::function<void()>& on_progress) = 0;

  // Whether that file has been deleted or cut, or is in a directory that is away. A copy in it may
  // still be read, but should not be relied on.
  virtual bool is_lost(std::uint32_t file) const = 0;
  virtual void note_lost(std::uint32_t file) = 0;

  // Whether packs keep a third more space than their live records fill.
  virtual bool has_thin_packs() const = 0;
  // Takes the thinnest that there is room to empty, if any, and sets that room aside until
  // end_round(). They take no more writes, and count again only once they change, or after
  // reconsider_packs(). With a shortfall() it takes enough for that.
  virtual Round begin_round(const RepackingNeed& need) = 0;
  virtual void end_round() = 0;
  virtual bool was_taken_as_thin(std::uint32_t file) const = 0;
  virtual void reconsider_packs() = 0;
  // A pack holds no more than this, unless one block does.
  virtual void set_pack_size(std::uint64_t bytes) = 0;
  // As SpillOptions::limit, from the next poll().
  virtual void set_limit(std::uint64_t bytes) = 0;

  // Finishes the requests that have ended, and hands over what is queued. Call it after queueing
  // or releasing, and whenever event_fd() is readable.
  virtual void poll() = 0;
  virtual int event_fd() const = 0;

  virtual SpillStats stats() const = 0;
  // As of the last look at the volumes.
  virtual std::uint64_t limit_bytes() const = 0;
};

// For `spillway plan`: each fails with the reason, and leaves nothing behind.
Status probe_io_uring();
Status probe_direct_io(const std::string& directory);

}  // namespace spillway::iouring
