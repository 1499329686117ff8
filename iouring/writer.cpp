#include "iouring/writer.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <set>

#include "iouring/device/quiet_thread.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

template <typename T>
void move_to_end(std::vector<T>& from, std::vector<T>& to) {
  to.insert(to.end(), from.begin(), from.end());
  from.clear();
}

Status check_writable(const Result<os::Descriptor>& fence, const std::string& directory) {
  if (!fence || (fcntl(fence->get(), F_GETFL) & O_ACCMODE) != O_RDONLY) return fence.status();
  return os::io_error(EROFS, "cannot write to " + directory);
}

}  // namespace

WriterThread::WriterThread(const SpillStore::Setup& setup, Directories& directories,
                           SpillFiles& files, Fence fence, bool direct,
                           std::unique_ptr<Device> device)
    : directories_(directories),
      files_(files),
      warn_(setup.warn),
      fence_(std::move(fence)),
      pool_(std::move(device)),
      remover_(directories, files, warn_, pool_.device().event_fd()),
      watcher_(directories, files),
      volumes_(directories, files, setup.options.limit, warn_),
      maker_(directories, files, fence_, pool_.device(), watcher_, direct, setup.restore_directory),
      packs_(directories.count(), files, maker_),
      writes_({directories, files, volumes_, maker_, packs_, pool_, events_},
              setup.options.compress, [this] { publish(); }),
      news_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

WriterThread::~WriterThread() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  eventfd_write(pool_.device().event_fd(), 1);
  thread_.join();
}

Status WriterThread::start(const SpillStore::Setup& setup) {
  if (!news_) return os::io_error(EMFILE, "cannot create an eventfd");
  if (!setup.read_only) adopt(setup);
  volumes_.measure();
  publish();
  if (setup.read_only) return {};
  if (Status started = remover_.start(); !started) return started;
  auto thread = start_quiet_thread("spill-writer", [this] { run(); });
  if (thread) thread_ = std::move(*thread);
  return thread.status();
}

// It only reads, so a frozen volume does not hold up the start.
void WriterThread::adopt(const SpillStore::Setup& setup) {
  const std::vector<Directories::Found> found = directories_.scan();
  files_.adopt(setup.live, found, directories_);
  if (setup.restore_directory) watcher_.start();
  for (std::size_t directory = 0; directory < directories_.count(); ++directory) {
    const std::string& path = directories_.root_path(directory);
    watcher_.watch(path);
    if (const Status writable = check_writable(fence_.files()[directory], path); !writable) {
      volumes_.set_aside(directory, writable);
      if (volumes_.count_aside() == directories_.count()) warn_(writable.message());
    }
  }
  std::set<HashedPlace> places;
  for (const Directories::Found& file : found) places.insert(directories_.place_of(file.file));
  for (const HashedPlace& place : places)
    watcher_.watch(directories_.root_path(place.directory) + "/" + place.sub_directory);
}

WriterThread::State WriterThread::exchange(Orders& orders, std::vector<Event>& events) {
  eventfd_t signals = 0;
  eventfd_read(news_.get(), &signals);
  std::unique_lock lock(mutex_);
  const bool has_orders =
      std::exchange(orders_.revision, orders.revision) != orders.revision || !orders.writes.empty();
  move_to_end(orders.writes, orders_.writes);
  move_to_end(orders.hurried, orders_.hurried);
  if (orders.refused_shortfall)
    orders_.refused_shortfall = std::exchange(orders.refused_shortfall, {});
  if (orders.limit) orders_.limit = std::exchange(orders.limit, {});
  events.swap(published_);
  State state = state_;
  if (state_revision_ != orders.revision) state.shortfall = 0;
  lock.unlock();
  // Only a call from outside has the volumes measured, so an idle store is left in peace.
  if (has_orders || std::chrono::steady_clock::now() >= state.limit_is_stale_at)
    eventfd_write(pool_.device().event_fd(), 1);
  return state;
}

void WriterThread::run() {
  for (bool heard = false; take_orders(); heard = sleep()) {
    if (directories_.any_away()) directories_.reopen_those_away();
    if (watcher_.look(heard)) mend_directories();
    pool_.reap();
    remover_.wake();
    volumes_.tend(pool_.bytes_being_written());
    packs_.set_size(std::min(pack_size_.load(), volumes_.largest_pack()));
    // The disk starts on the first writes while the later ones are hashed.
    for (bool more = true; more; publish()) {
      more = writes_.dispatch();
      pool_.submit();
    }
    packs_.close_those_gone();
    remover_.wake();
  }
}

bool WriterThread::sleep() {
  Timeout::rep timeout = -1;
  if (const auto due = watcher_.due()) {
    timeout = std::max<Timeout::rep>(
        std::chrono::ceil<Timeout>(*due - std::chrono::steady_clock::now()).count(), 0);
  }
  std::array<pollfd, 2> sources{
      {{pool_.device().event_fd(), POLLIN, 0}, {watcher_.fd(), POLLIN, 0}}};
  poll(sources.data(), sources.size(), static_cast<int>(timeout));
  if (eventfd_t signals = 0; sources[0].revents != 0) eventfd_read(sources[0].fd, &signals);
  return sources[1].revents != 0;
}

bool WriterThread::take_orders() {
  Orders orders;
  {
    const std::lock_guard lock(mutex_);
    if (stopping_) return false;
    orders = std::exchange(orders_, {{}, {}, {}, orders_.revision});
  }
  if (std::exchange(revision_, orders.revision) != orders.revision) writes_.forget_shortfall();
  if (orders.limit) volumes_.set_limit(*orders.limit);
  if (orders.refused_shortfall) writes_.refuse(*orders.refused_shortfall);
  for (WriteRequest* job : orders.writes) writes_.write(*job);
  writes_.hurry(std::move(orders.hurried));
  return true;
}

void WriterThread::mend_directories() {
  for (std::size_t directory = 0; directory < directories_.count(); ++directory) {
    const Result<bool> mended = maker_.mend(directory);
    if (!mended) volumes_.set_aside(directory, mended.status());
    if (!mended || !*mended) continue;
    volumes_.mark_working(directory);
    warn_("spill directory " + directories_.root_path(directory) +
          " was deleted or away, and is in use again");
  }
}

// That a write has started is not worth a wake-up.
void WriterThread::publish() {
  const State now{.shortfall = writes_.shortfall(),
                  .limit_bytes = volumes_.limit_bytes(),
                  .limit_is_stale_at = volumes_.next_measurement(),
                  .room_to_repack = volumes_.room_to_repack(writes_.uncharged_bytes()),
                  .write_submissions = pool_.write_submissions(),
                  .ended_writes = pool_.ended_writes(),
                  .failed_directories = volumes_.count_aside()};
  const std::uint64_t changes = files_.removals() + files_.lost_files();
  bool has_news = std::exchange(changes_published_, changes) != changes ||
                  std::ranges::any_of(events_, [](const Event& event) {
                    return event.kind != Event::Kind::kFrameStarted;
                  });
  {
    const std::lock_guard lock(mutex_);
    has_news = has_news || now.shortfall != state_.shortfall ||
               now.limit_bytes != state_.limit_bytes ||
               now.failed_directories != state_.failed_directories ||
               (now.shortfall != 0 && revision_ != state_revision_);
    state_ = now;
    state_revision_ = revision_;
    move_to_end(events_, published_);
  }
  if (has_news) eventfd_write(news_.get(), 1);
}

}  // namespace spillway::iouring
