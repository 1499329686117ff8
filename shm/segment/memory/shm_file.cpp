#include "shm/segment/memory/shm_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/interprocess/shared_memory_object.hpp>
#include <cstdio>
#include <utility>
#include <vector>

#include "alloc/journal.hpp"
#include "alloc/sizing.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"
#include "shm/segment/memory/mapping.hpp"
#include "shm/segment/sync/fork_depth.hpp"

namespace spillway::segment {
namespace {

namespace ipc = boost::interprocess;

struct stat stat_of(int fd) {
  struct stat status{};
  ::fstat(fd, &status);
  return status;
}

struct flock one_byte(std::uint32_t byte) {
  struct flock range{};
  range.l_type = F_WRLCK;
  range.l_whence = SEEK_SET;
  range.l_start = byte;
  range.l_len = 1;
  return range;
}

// No store's name has a tilde.
std::string successor_path(const StoreName& name) { return name.path() + "~new"; }

Status planted(const StoreName& name, const struct stat& found) {
  return {
      Code::kPermissionDenied,
      fmt::format("refusing {}: it should be a private file of uid {}, but has uid {}, mode {:o} "
                  "and {} links; have it removed, or choose another --store",
                  name.path(), name.user, found.st_uid, found.st_mode, found.st_nlink)};
}

bool is_trustworthy(const StoreName& name, const struct stat& found) {
  return S_ISREG(found.st_mode) && found.st_uid == name.user && (found.st_mode & S_IRWXO) == 0 &&
         found.st_nlink <= 1;
}

std::string how_to_start(const StoreName& name) {
  return name.user == ::geteuid() ? "start it with `spillway serve`"
                                  : "have its user start it with `spillway serve`";
}

Status no_such_store(const StoreName& name) {
  for (const StoreName& other : visible_stores()) {
    if (other.name != name.name || other.user == name.user) continue;
    return {Code::kNoStore,
            fmt::format("there is no store {0}, but there is {1}; to use that, give --store {1} or "
                        "set SPILLWAY_STORE to it",
                        name.text(), other.text())};
  }
  return {Code::kNoStore,
          fmt::format("there is no store {}; {}, or name another with --store or SPILLWAY_STORE",
                      name.text(), how_to_start(name))};
}

std::string why_kept_out(const struct stat& found) {
  if ((found.st_mode & S_IRWXG) == 0)
    return "it is private to its user, who can serve it with --share-with GROUP to let a group in";
  group entry{};
  group* known = nullptr;
  std::vector<char> buffer(kMiB);  // It lists the members.
  ::getgrgid_r(found.st_gid, &entry, buffer.data(), buffer.size(), &known);
  return fmt::format(
      "it is served with --share-with {}, and this process is not in that group; join it, and "
      "then log in again",
      known != nullptr ? known->gr_name : std::to_string(found.st_gid));
}

Status open_failed(const StoreName& name, int error, bool create) {
  if (error == ENOENT && !create) return no_such_store(name);
  struct stat found{};
  if (::lstat(name.path().c_str(), &found) != 0)
    return os::system_error(error, "cannot open " + name.path());
  if (!is_trustworthy(name, found)) return planted(name, found);
  return os::system_error(error, "cannot open store " + name.text(),
                          error == EACCES ? why_kept_out(found) : "");
}

}  // namespace

Status store_stopped(const StoreName& name) {
  return {Code::kNoStore, fmt::format("store {} has been stopped; {} and attach again", name.text(),
                                      how_to_start(name))};
}

ByteLock::ByteLock(void* page) : page_(page), fork_depth_(fork_depth()) {}

ByteLock::ByteLock(ByteLock&& other) noexcept
    : page_(std::exchange(other.page_, nullptr)), fork_depth_(other.fork_depth_) {}

ByteLock& ByteLock::operator=(ByteLock&& other) noexcept {
  std::swap(page_, other.page_);
  std::swap(fork_depth_, other.fork_depth_);
  return *this;
}

ByteLock::~ByteLock() {
  // In a forked child the address is free, and may be something else's by now.
  if (page_ != nullptr && fork_depth_ == fork_depth()) ::munmap(page_, alloc::kPageSize);
}

void ByteLock::pass_to_child() { ::madvise(page_, alloc::kPageSize, MADV_DOFORK); }

void ByteLock::inherit() {
  ::madvise(page_, alloc::kPageSize, MADV_DONTFORK);
  fork_depth_ = fork_depth();
}

Result<ShmFile> ShmFile::open(const StoreName& name) { return open(name, false); }

Result<ShmFile> ShmFile::open_or_create(const StoreName& name) { return open(name, true); }

Result<ShmFile> ShmFile::open(const StoreName& name, bool create) {
  const auto object = std::make_shared<ipc::shared_memory_object>();
  try {
    *object =
        create ? ipc::shared_memory_object(ipc::open_or_create, name.object().c_str(),
                                           ipc::read_write, ipc::permissions(0600))
               : ipc::shared_memory_object(ipc::open_only, name.object().c_str(), ipc::read_write);
  } catch (const ipc::interprocess_exception& error) {
    return open_failed(name, error.get_native_error(), create);
  }
  const int fd = object->get_mapping_handle().handle;
  if (const struct stat found = stat_of(fd); !is_trustworthy(name, found))
    return planted(name, found);
  return ShmFile(name, fd, object);
}

std::uint64_t ShmFile::size() const { return static_cast<std::uint64_t>(stat_of(fd_).st_size); }

std::uint64_t ShmFile::backed_bytes() const {
  return static_cast<std::uint64_t>(stat_of(fd_).st_blocks) * 512;
}

bool ShmFile::linked() const { return stat_of(fd_).st_nlink > 0; }

Status ShmFile::unlink() const {
  if (!linked()) return {};
  drop_successor();
  if (ipc::shared_memory_object::remove(name_.object().c_str())) return {};
  const int error = errno;
  return os::system_error(error, "cannot remove " + name_.path());
}

Result<ShmFile> ShmFile::create_successor() const {
  const int fd = ::open(kShmDirectory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (fd >= 0) return ShmFile(name_, fd, std::make_shared<os::Descriptor>(fd));
  const int error = errno;
  return os::system_error(error, fmt::format("cannot create a file in {}", kShmDirectory));
}

// A link cannot replace a name, so it goes by way of another. What a kill leaves under that one is
// removed by drop_successor().
Status ShmFile::take_name() const {
  const std::string passing = successor_path(name_);
  if (::linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", fd_).c_str(), AT_FDCWD, passing.c_str(),
               AT_SYMLINK_FOLLOW) != 0) {
    const int error = errno;
    return os::system_error(error, "cannot create " + passing,
                            error == EEXIST ? "have it removed" : "is /proc mounted?");
  }
  alloc::crash_point();
  if (std::rename(passing.c_str(), name_.path().c_str()) != 0) {
    const int error = errno;
    drop_successor();
    return os::system_error(error, "cannot replace " + name_.path());
  }
  alloc::crash_point();
  return {};
}

void ShmFile::drop_successor() const { ::unlink(successor_path(name_).c_str()); }

Result<std::optional<ByteLock>> ShmFile::try_lock(std::uint32_t byte) const {
  // A child forked while the descriptor is open would keep the lock past our death.
  const auto no_forks = hold_off_forks();
  const auto own = open(name_);
  if (!own) return own.code() == Code::kNoStore ? store_stopped(name_) : own.status();
  if (stat_of(own->fd_).st_ino != stat_of(fd_).st_ino) return store_stopped(name_);
  return try_lock_through(own->fd_, byte);
}

Result<std::optional<ByteLock>> ShmFile::try_lock_even_if_deleted(std::uint32_t byte) const {
  if (auto lock = try_lock(byte); lock.code() != Code::kNoStore) return lock;
  const auto no_forks = hold_off_forks();
  const os::Descriptor own(
      ::open(fmt::format("/proc/self/fd/{}", fd_).c_str(), O_RDWR | O_CLOEXEC));
  if (!own) return store_stopped(name_);
  return try_lock_through(own.get(), byte);
}

Result<std::optional<ByteLock>> ShmFile::try_lock_through(int own_fd, std::uint32_t byte) const {
  struct flock range = one_byte(byte);
  if (::fcntl(own_fd, F_OFD_SETLK, &range) != 0) {
    const int error = errno;
    if (error == EAGAIN || error == EACCES) return std::optional<ByteLock>();
    return os::system_error(error, "cannot lock " + name_.path());
  }
  void* page = ::mmap(nullptr, alloc::kPageSize, PROT_NONE, MAP_SHARED, own_fd, 0);
  if (page == MAP_FAILED) return mapping_failed(errno, alloc::kPageSize);
  ::madvise(page, alloc::kPageSize, MADV_DONTFORK);
  return std::optional(ByteLock(page));
}

bool ShmFile::is_locked(std::uint32_t byte) const {
  struct flock range = one_byte(byte);
  // If the kernel will not say, the holder lives: a wrong "dead" would break the lock.
  return ::fcntl(fd_, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

std::unique_ptr<Preamble> read_preamble(const ShmFile& file) {
  auto preamble = std::make_unique<Preamble>();
  if (::pread(file.fd(), preamble.get(), sizeof(Preamble), 0) < 0 || preamble->magic != kMagic) {
    return std::make_unique<Preamble>();
  }
  return preamble;
}

}  // namespace spillway::segment
