#include "tests/support/loop_volume.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include <array>
#include <filesystem>
#include <system_error>

#include "spillway/units.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

// <linux/fs.h> clashes with <sys/mount.h> in some versions of glibc.
struct TrimRange {
  std::uint64_t start, length, least;
};
constexpr unsigned long kTrim = _IOWR('X', 121, TrimRange);
constexpr unsigned long kShutDown = _IOR('X', 125, std::uint32_t);
constexpr std::uint32_t kWithoutLogFlush = 2;

constexpr std::uint64_t kAmpleBacking = 512 * kMiB;

void require_that(bool done, const std::string& what) {
  if (!done) throw std::system_error(errno, std::generic_category(), "cannot " + what);
}

void run_script(const char* script, const std::string& first, const std::string& second = {}) {
  Child shell([&] {
    ::execlp("sh", "sh", "-c", script, first.c_str(), second.c_str(), nullptr);
    ::_exit(1);
  });
  if (shell.wait() != 0) throw std::runtime_error(std::string("failed: ") + script);
}

template <typename Argument>
int control(const std::string& volume, unsigned long request, Argument argument) {
  const os::Descriptor root(::open(volume.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return ::ioctl(root.get(), request, &argument);
}

bool resize_tmpfs(const std::string& where, std::uint64_t size) {
  const std::string options = "size=" + std::to_string(size);
  return ::mount(nullptr, where.c_str(), nullptr, MS_REMOUNT, options.c_str()) == 0;
}

}  // namespace

bool LoopVolume::is_possible(const std::string& file_system) {
  return is_permitted([&] {
    try {
      return leave_shared_mounts() && !LoopVolume(file_system).path().empty();
    } catch (const std::runtime_error&) {
      return false;
    }
  });
}

LoopVolume::LoopVolume(const std::string& file_system) {
  std::filesystem::create_directory(backing_);
  std::filesystem::create_directory(path_);
  mount_tmpfs(backing_, kAmpleBacking);
  // Ext4's own blocks are all backed, so that it outlives failed writes. XFS needs 300 MiB.
  run_script(file_system == "ext4"
                 ? "mkfs.ext4 -qF -b 4096 -m 0 -N 2048 $0 64m >/dev/null && fallocate -l 64m $0"
                 : "truncate -s 300m $0 && mkfs.$1 -q $0",
             image_, file_system);
  mount();
}

LoopVolume::~LoopVolume() {
  ::umount2(path_.c_str(), MNT_DETACH);
  ::umount2(backing_.c_str(), MNT_DETACH);
}

void LoopVolume::mount() const { run_script("mount -o loop $0 $1", image_, path_); }

void LoopVolume::fill() const {
  const os::Descriptor file(
      ::open((path_ + "/junk").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  // A file system holds back space for writes that it has not placed yet.
  for (int round = 0; round < 2 && file; ++round) {
    for (const off_t step : {off_t{kMiB}, off_t{4096}}) {
      while (::fallocate(file.get(), 0, ::lseek(file.get(), 0, SEEK_END), step) == 0) {
      }
    }
    const std::array<char, 4096> page{};
    while (::write(file.get(), page.data(), page.size()) > 0) {
    }
    ::fsync(file.get());
  }
}

void LoopVolume::unfill() const { ::unlink((path_ + "/junk").c_str()); }

void LoopVolume::fail_writes() const {
  control(path_, kTrim, TrimRange{0, UINT64_MAX, 0});
  require_that(eventually([&] {
                 struct statvfs now{};
                 return ::statvfs(backing_.c_str(), &now) == 0 &&
                        resize_tmpfs(backing_, (now.f_blocks - now.f_bfree) * now.f_frsize);
               }),
               "shrink " + backing_);
}

void LoopVolume::mend_writes() const {
  require_that(resize_tmpfs(backing_, kAmpleBacking), "enlarge " + backing_);
}

void LoopVolume::shut_down() const {
  // One that has met errors may have shut itself down.
  require_that(control(path_, kShutDown, kWithoutLogFlush) == 0 || errno == EIO,
               "shut down " + path_);
}

void LoopVolume::remount() const {
  mend_writes();
  // A dead coordinator's ring lingers.
  require_that(eventually([&] { return ::umount(path_.c_str()) == 0; }), "unmount " + path_);
  mount();
}

}  // namespace spillway::testing
