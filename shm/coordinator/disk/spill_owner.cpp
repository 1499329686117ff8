#include "shm/coordinator/disk/spill_owner.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <fstream>

#include "shm/os/files.hpp"
#include "shm/segment/memory/shm_file.hpp"

namespace spillway::coordinator {
namespace {

constexpr const char* kOwnerMagic = "spillway-store-2";
constexpr const char* kFirstOwnerMagic = "spillway-store";  // Its record ends after the name.
constexpr const char* kNotKnown = "unknown";

// Where a store's segment is.
struct Whereabouts {
  std::string boot = kNotKnown;
  dev_t shm_device = 0;  // Each tmpfs has a number of its own.
  ino_t shm_inode = 0;   // Containers may each have a folder of one tmpfs.
  std::string machine = kNotKnown;
  std::string host = kNotKnown;
};

std::string first_word_of(const char* path) {
  std::string word;
  return std::ifstream(path) >> word ? word : kNotKnown;
}

Whereabouts our_whereabouts() {
  struct stat shm{};
  ::stat(segment::kShmDirectory, &shm);
  utsname system{};
  ::uname(&system);
  std::string host = system.nodename;
  std::ranges::replace_if(host, [](char c) { return c <= ' ' || c > '~'; }, '_');
  return {.boot = first_word_of("/proc/sys/kernel/random/boot_id"),
          .shm_device = shm.st_dev,
          .shm_inode = shm.st_ino,
          .machine = first_word_of("/etc/machine-id"),
          .host = host.empty() ? kNotKnown : host};
}

bool known_and_equal(const std::string& a, const std::string& b) {
  return a == b && a != kNotKnown;
}

// Machines cloned from one image have the same id and name, so those prove nothing on a volume
// that several could mount.
bool is_on_local_volume(const std::string& directory) {
  constexpr std::uint32_t kZfsMagic = 0x2fc12fc1;
  constexpr std::array<std::uint32_t, 7> kLocal{
      EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
      TMPFS_MAGIC,      OVERLAYFS_SUPER_MAGIC, kZfsMagic};
  struct statfs volume{};
  return ::statfs(directory.c_str(), &volume) == 0 &&
         std::ranges::count(kLocal, static_cast<std::uint32_t>(volume.f_type)) != 0;
}

bool has_rebooted(const Whereabouts& then, const Whereabouts& now) {
  return then.boot != now.boot && then.boot != kNotKnown && now.boot != kNotKnown &&
         known_and_equal(then.machine, now.machine) && known_and_equal(then.host, now.host);
}

bool is_same_shm(const Whereabouts& then, const Whereabouts& now) {
  return known_and_equal(then.boot, now.boot) && then.shm_device == now.shm_device &&
         then.shm_inode == now.shm_inode;
}

bool conflicts_with_lock(const std::string& path, int kind) {
  const os::Descriptor fd(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  return fd && ::flock(fd.get(), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

}  // namespace

int record_owner(const std::string& directory, const segment::StoreName& store) {
  const Whereabouts here = our_whereabouts();
  const std::string line =
      fmt::format("{} {} {} {} {} {} {}", kOwnerMagic, here.boot, here.shm_device, store.name,
                  here.shm_inode, here.machine, here.host);
  const std::string path = directory + "/owner";
  std::string recorded;
  if (std::getline(std::ifstream(path), recorded) && recorded == line) return 0;

  // By way of a draft, so that no kill leaves half a record.
  const std::string draft = path + ".new";
  const std::string text = line + "\n";
  ::unlink(draft.c_str());
  const os::Descriptor fd(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!fd) return errno;
  const ssize_t written = ::write(fd.get(), text.data(), text.size());
  if (written < 0) return errno;
  if (static_cast<std::size_t>(written) < text.size()) return ENOSPC;
  return std::rename(draft.c_str(), path.c_str()) == 0 ? 0 : errno;
}

os::Descriptor hold_directory(const std::string& directory) {
  os::Descriptor fd(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  // Whoever looks at the directory has the lock for a moment.
  if (fd)
    os::lock_file(fd.get(), LOCK_SH, std::chrono::steady_clock::now() + std::chrono::seconds(2));
  return fd;
}

SpillOwner find_owner(const std::string& directory) {
  using Fate = SpillOwner::Fate;
  std::ifstream record(directory + "/owner");
  std::string magic;
  std::string name;
  Whereabouts then;
  record >> magic >> then.boot >> then.shm_device >> name;
  if (magic == kOwnerMagic) record >> then.shm_inode >> then.machine >> then.host;
  if (!record || (magic != kOwnerMagic && magic != kFirstOwnerMagic)) return {};
  const auto found = [&](Fate fate) {
    return SpillOwner{.fate = fate, .store = name, .host = then.host == kNotKnown ? "" : then.host};
  };

  const auto file = segment::ShmFile::open({::geteuid(), name});
  const std::string id = file ? read_preamble(*file)->id() : "";
  if (!id.empty() && directory.ends_with(id)) return found(Fate::kAlive);
  if (conflicts_with_lock(directory, LOCK_EX)) return found(Fate::kAlive);

  const Whereabouts now = our_whereabouts();
  if (is_same_shm(then, now))
    return found(file || file.code() == Code::kNoStore ? Fate::kGone : Fate::kAlive);
  if (has_rebooted(then, now) && is_on_local_volume(directory)) return found(Fate::kGone);
  // Unlike a directory's lock, the fence's is seen across NFS.
  return found(conflicts_with_lock(directory + "/fence", LOCK_SH) ? Fate::kAlive : Fate::kUnseen);
}

}  // namespace spillway::coordinator
