#pragma once

#include <atomic>
#include <thread>

#include "iouring/spill_store.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/store/transactions/lock.hpp"

namespace spillway::coordinator {

// Tells workers how to read the spill files.
void publish_disk_access(const segment::Segment& segment, iouring::SpillMode mode);

// The little that readers need of a coordinator, on a thread that may wait for the disk. It reads
// the blocks that were prefetched, and opens files for workers that cannot see the volume.
class ReaderSupport {
 public:
  ReaderSupport(const segment::Segment& segment, segment::Tenure tenure,
                const iouring::SpillStore& disk)
      : segment_(segment), tenure_(tenure), disk_(disk) {}
  ~ReaderSupport();

  Status start();
  // In each pass.
  void look();

 private:
  void run();
  void open_socket_if_wanted();

  const segment::Segment& segment_;
  const segment::Tenure tenure_;
  const iouring::SpillStore& disk_;
  os::Descriptor wake_;
  os::Descriptor socket_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace spillway::coordinator
