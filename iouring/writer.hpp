#pragma once

#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "iouring/files/remover.hpp"
#include "iouring/spill_store.hpp"
#include "iouring/write_queue.hpp"

namespace spillway::iouring {

// The one thread that makes and writes spill files. It may wait for a file system, so it uses plain
// calls for all but the writes themselves, of which it keeps several in flight.
class WriterThread {
 public:
  struct Orders {
    std::vector<WriteRequest*> writes;
    std::vector<WriteRequest*> hurried;
    std::optional<std::uint64_t> refused_shortfall;
    std::uint64_t revision = 0;  // Rises with each change that may end a shortfall.
    std::optional<std::uint64_t> limit = {};
  };
  struct State {
    std::uint64_t shortfall = 0;
    std::uint64_t limit_bytes = 0;
    std::chrono::steady_clock::time_point limit_is_stale_at;
    SpillFiles::Room room_to_repack;
    std::uint64_t write_submissions = 0;
    std::uint64_t ended_writes = 0;
    std::uint64_t failed_directories = 0;
  };

  WriterThread(const SpillStore::Setup& setup, Directories& directories, SpillFiles& files,
               Fence fence, bool direct, std::unique_ptr<Device> device);
  ~WriterThread();
  Status start(const SpillStore::Setup& setup);

  // For the store's caller. It takes the orders, and fills `events`, which is empty. A shortfall is
  // given only if it is as of the orders' revision.
  State exchange(Orders& orders, std::vector<Event>& events);
  // Readable when exchange() has news.
  int event_fd() const { return news_.get(); }
  void set_pack_size(std::uint64_t bytes) { pack_size_ = bytes; }

 private:
  void adopt(const SpillStore::Setup& setup);
  void run();
  // Says whether the watcher has heard something.
  bool sleep();
  // False once the store is closing.
  bool take_orders();
  void mend_directories();
  void publish();

  Directories& directories_;
  SpillFiles& files_;
  const Warn warn_;
  Fence fence_;  // Lifted only once the pool's device has waited for its I/O.
  TransferPool pool_;
  Remover remover_;  // It signals the pool's device.
  Watcher watcher_;
  Volumes volumes_;
  FileMaker maker_;
  Packs packs_;
  std::vector<Event> events_;
  WriteQueue writes_;
  std::uint64_t revision_ = 0;
  std::uint64_t changes_published_ = 0;
  std::atomic<std::uint64_t> pack_size_ = kPackSize;
  const os::Descriptor news_;
  std::thread thread_;

  // What the two threads share.
  std::mutex mutex_;
  Orders orders_;
  bool stopping_ = false;
  State state_;
  std::uint64_t state_revision_ = 0;
  std::vector<Event> published_;
};

}  // namespace spillway::iouring
