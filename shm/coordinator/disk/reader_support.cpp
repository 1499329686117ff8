#include "shm/coordinator/disk/reader_support.hpp"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "iouring/device/quiet_thread.hpp"
#include "iouring/read/file_socket.hpp"
#include "shm/coordinator/disk/prefetcher.hpp"
#include "shm/os/system_error.hpp"
#include "shm/store/disk/disk_copies.hpp"

namespace spillway::coordinator {

void publish_disk_access(const segment::Segment& segment, iouring::SpillMode mode) {
  segment::DiskAccess& access = segment.control.statistics.disk_access;
  access.reads_are_direct.set(mode == iouring::SpillMode::kDirect ? 1 : 0);
  struct stat data_directory{};
  ::stat(segment.preamble.spill_directories().front().c_str(), &data_directory);
  access.data_device.set(data_directory.st_dev);
  access.data_inode.set(data_directory.st_ino);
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
  const auto open = [this](std::uint32_t file) { return disk_.open_for_reading(file, false); };
  constexpr int kKeepBuffersMs = 1000;
  std::optional<Prefetcher> prefetcher;
  while (!stopping_) {
    open_socket_if_wanted();
    if (socket_) iouring::answer_readers(socket_.get(), open);
    if (!prefetcher && !segment_.control.read_queue.empty())
      prefetcher.emplace(segment_, tenure_, [this] { return stopping_.load(); });
    int pause = prefetcher ? kKeepBuffersMs : -1;
    if (prefetcher && prefetcher->has_work())
      pause = prefetcher->restore_some() ? 0 : static_cast<int>(segment::Deadline::kSlice.count());
    std::array<pollfd, 2> sources{{{wake_.get(), POLLIN, 0}, {socket_.get(), POLLIN, 0}}};
    if (::poll(sources.data(), sources.size(), pause) == 0 && pause == kKeepBuffersMs)
      prefetcher.reset();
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

}  // namespace spillway::coordinator
