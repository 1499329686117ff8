#include "shm/coordinator/reader_support.hpp"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "iouring/device/quiet_thread.hpp"
#include "iouring/read/file_socket.hpp"
#include "shm/os/system_error.hpp"
#include "shm/store/disk_copies.hpp"
#include "shm/store/restores.hpp"

namespace spillway::coordinator {
namespace {

// Between two looks at the socket. The disk starts on all of them at once.
constexpr std::size_t kBlocksPerTurn = 256;
constexpr std::uint64_t kBytesPerTurn = 16 * kMiB;

}  // namespace

void publish_disk_access(const segment::Segment& segment, iouring::SpillMode mode) {
  segment::DiskAccess& access = segment.control.statistics.disk_access;
  access.reads_are_direct.set(mode == iouring::SpillMode::kDirect ? 1 : 0);
  struct stat home{};
  ::stat(segment.preamble.spill_directories().front().c_str(), &home);
  access.home_device.set(home.st_dev);
  access.home_inode.set(home.st_ino);
}

ReaderSupport::~ReaderSupport() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  ::eventfd_write(wake_.get(), 1);
  thread_.join();
  if (socket_)
    ::unlink(store::file_socket_path(segment_.file.name().user, segment_.preamble).c_str());
}

Status ReaderSupport::start() {
  wake_ = os::Descriptor(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!wake_) return os::system_error(errno, "cannot create an eventfd");
  Result<std::thread> thread = iouring::start_quiet_thread("spill-read", [this] { run(); });
  if (thread) thread_ = std::move(*thread);
  return thread.status();
}

void ReaderSupport::look() {
  if (!segment_.control.read_queue.empty() || segment_.control.statistics.disk_access.socket_wanted)
    ::eventfd_write(wake_.get(), 1);
}

void ReaderSupport::run() {
  const auto open = [this](std::uint32_t file) { return disk_.open_for_reading(file); };
  while (!stopping_) {
    open_socket_if_wanted();
    if (socket_) iouring::answer_readers(socket_.get(), open);
    int pause = -1;
    if (!segment_.control.read_queue.empty())
      pause = restore_some() ? 0 : static_cast<int>(segment::Deadline::kSlice.count());
    std::array<pollfd, 2> sources{{{wake_.get(), POLLIN, 0}, {socket_.get(), POLLIN, 0}}};
    ::poll(sources.data(), sources.size(), pause);
    eventfd_t ignored = 0;
    ::eventfd_read(wake_.get(), &ignored);
  }
}

// Most stores never need it, and so leave none behind if their coordinator is killed.
void ReaderSupport::open_socket_if_wanted() {
  if (!segment_.control.statistics.disk_access.socket_wanted.exchange(false)) return;
  const std::string path = store::file_socket_path(segment_.file.name().user, segment_.preamble);
  if (socket_ && ::access(path.c_str(), F_OK) == 0) return;
  Result<os::Descriptor> socket = iouring::listen_for_readers(path, segment_.file.fd());
  if (socket) {
    socket_ = std::move(*socket);
  } else {
    spdlog::warn("{}", socket.message());
  }
}

// A block that cannot be read stays on disk, and its reader learns why.
Status ReaderSupport::restore_some() {
  const std::function<bool()> stopping = [this] { return stopping_.load(); };
  // It does not wait for its own socket.
  const segment::Patience for_files{Timeout::zero(), &stopping};
  const segment::Patience for_the_lock{segment::Deadline::kSlice, &stopping};
  store::Lock lock(segment_, tenure_);
  if (Status acquired = lock.acquire(for_the_lock); !acquired) return acquired;
  std::vector<store::Id> ids;
  std::uint64_t bytes = 0;
  for (store::Id id = lock.control.read_queue.first;
       id != store::kNil && ids.size() < kBlocksPerTurn && bytes < kBytesPerTurn;
       id = lock.entry(id).in_queue.next) {
    ids.push_back(id);
    bytes += segment_.keys[id].extent.size();
  }
  lock.release();
  store::read_ahead(segment_, ids, for_files);
  for (const store::Id id : ids) {
    if (Status acquired = lock.acquire(for_the_lock); !acquired) return acquired;
    if (stopping_) break;
    if (lock.entry(id).place() == store::Place::kAwaitingRead && store::take_read(lock, id)) {
      (void)store::restore(lock, id, for_files, for_the_lock.limit);
    } else {
      lock.release();
    }
  }
  return {};
}

}  // namespace spillway::coordinator
