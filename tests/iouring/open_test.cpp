#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "shm/os/descriptor.hpp"
#include "tests/iouring/disk.hpp"

namespace spillway::iouring {
namespace {

using ::testing::ElementsAre;

// Does to this process what a container's profile would.
bool fail_system_call(std::uint32_t number, std::uint32_t error) {
  std::array<sock_filter, 4> code{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{code.size(), code.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0;
}

// Runs `body` in a child, if `prepare` succeeds there.
void in_child(const char* needs, const std::function<bool()>& prepare,
              const std::function<void()>& body) {
  constexpr int kUnavailable = 77;
  const int status = Child([&] {
                       if (!prepare()) _exit(kUnavailable);
                       body();
                     }).wait();
  if (status == kUnavailable) GTEST_SKIP() << "needs " << needs;
  EXPECT_EQ(status, 0);
}

// Mounts a volume, which only a child sees, on the first directory.
void on_private_volume(Disk& disk, const char* type, const char* options,
                       const std::function<void()>& body) {
  const auto prepare = [&] {
    return unshare(CLONE_NEWNS) == 0 &&
           mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
           mount(type, disk.setup.directories[0].c_str(), type, 0, options) == 0;
  };
  in_child("the right to mount", prepare, body);
}

void expect_round_trip(Disk& disk) {
  Block block = make_block("b", 100'000);
  ASSERT_OK(disk.write(block));
  EXPECT_OK(disk.read(block));
}

TEST(SpillOpen, ARefusedRingFallsBackWithOneWarningUnlessItWasAskedFor) {
  for (const auto& refusal :
       {std::pair(EPERM, "seccomp"), {ENOSYS, "kernel built without"}, {ENOMEM, "ulimit -l"}}) {
    Disk disk;
    in_child(
        "seccomp", [&] { return fail_system_call(SYS_io_uring_setup, refusal.first); },
        [&] {
          ASSERT_OK(disk.open());
          EXPECT_EQ(disk.store->stats().backend, "threads");
          expect_round_trip(disk);
          EXPECT_THAT(disk.warnings, ElementsAre(HasSubstr(refusal.second)));
          EXPECT_THAT(probe_io_uring().message(), HasSubstr(refusal.second));
          disk.setup.options.backend = Backend::kUring;
          EXPECT_THAT(disk.open().message(), HasSubstr("--io threads"));
        });
  }
}

TEST(SpillOpen, ARingThatCannotBeEnteredCountsAsRefused) {
  Disk disk;
  in_child(
      "seccomp", [] { return fail_system_call(SYS_io_uring_enter, EPERM); },
      [&] {
        ASSERT_OK(disk.open());
        EXPECT_EQ(disk.store->stats().backend, "threads");
      });
}

TEST(SpillOpen, ARingThatBreaksLaterFailsItsWritesInsteadOfHanging) {
  Disk disk(Backend::kUring);
  in_child(
      "io_uring and seccomp",
      [&] { return disk.open().ok() && fail_system_call(SYS_io_uring_enter, EPERM); },
      [&] {
        auto blocks = make_blocks(40, kMiB / 2 + 70'000);
        EXPECT_EQ(disk.write(blocks).code(), Code::kIo);
        disk.store.reset();
      });
}

TEST(SpillOpen, WithNoThreadToSpareAnOpenStoreGoesOnAndANewOneNamesTheLimit) {
  Disk disk;
  const auto become_limitable = [&] {
    constexpr uid_t kNobody = 65534;  // Root is exempt.
    return geteuid() != 0 ||
           (chmod(disk.scratch.path().c_str(), 0755) == 0 &&
            chown(disk.setup.directories[0].c_str(), kNobody, -1) == 0 && setuid(kNobody) == 0 &&
            access(disk.setup.directories[0].c_str(), W_OK) == 0);
  };
  in_child("a user that limits apply to", become_limitable, [&] {
    ASSERT_OK(disk.open());
    rlimit processes{};
    getrlimit(RLIMIT_NPROC, &processes);
    // This process is the one. Given a limit of 0, some kernels never even try to start a worker.
    const rlimit none{1, processes.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_NPROC, &none), 0);
    expect_round_trip(disk);
    expect_round_trip(disk);
    EXPECT_EQ(disk.store->stats().failed_directories, 0);
    disk.setup.options.wrap_device = {};
    EXPECT_THAT(disk.open().message(), HasSubstr("ulimit -u"));
    setrlimit(RLIMIT_NPROC, &processes);
  });
}

TEST(SpillOpen, AWriteBeyondTheFileSizeLimitNamesItAndRaisesNoSignal) {
  for (const Backend backend : {Backend::kAuto, Backend::kThreads}) {
    Disk disk(backend);
    Child limited([&] {
      rlimit size{};
      getrlimit(RLIMIT_FSIZE, &size);
      const rlimit low{kMiB, size.rlim_max};
      ASSERT_OK(disk.open());
      Block block = make_block("b", 2 * kMiB);
      setrlimit(RLIMIT_FSIZE, &low);
      const Status refused = disk.write(block);
      setrlimit(RLIMIT_FSIZE, &size);
      EXPECT_THAT(refused.message(), HasSubstr("ulimit -f"));
      disk.store.reset();
    });
    EXPECT_EQ(limited.wait(), 0);
  }
}

TEST(SpillOpen, RefusedDirectIoFallsBackWithOneWarningUnlessItWasAskedFor) {
  Disk disk(Backend::kThreads);
  on_private_volume(disk, "ramfs", "", [&] {
    EXPECT_THAT(probe_direct_io(disk.setup.directories[0]).message(), HasSubstr("direct I/O"));
    EXPECT_TRUE(std::filesystem::is_empty(disk.setup.directories[0]));
    ASSERT_OK(disk.open());
    EXPECT_FALSE(disk.store->stats().direct);
    expect_round_trip(disk);
    EXPECT_THAT(disk.warnings, ElementsAre(HasSubstr("page cache")));
    disk.setup.options.mode = SpillMode::kDirect;
    EXPECT_THAT(disk.open().message(), HasSubstr("--spill-mode buffered"));
  });
}

TEST(SpillOpen, ASmallVolumeFillsUpAndRecovers) {
  // Without a limit we stop at 95%; with a high one, the volume itself refuses.
  for (const std::uint64_t limit : {std::uint64_t{0}, kGiB}) {
    Disk disk;
    disk.setup.options.limit = limit;
    on_private_volume(disk, "tmpfs", "size=16m", [&] {
      ASSERT_OK(disk.open());
      auto blocks = make_blocks(96, 256 * kKiB);
      const Status refused = disk.write(blocks);
      EXPECT_EQ(refused.code(), Code::kNoSpace);
      EXPECT_THAT(refused.message(), HasSubstr(limit == 0 ? "95%" : "No space left"));
      std::erase_if(blocks, [](const Block& block) { return !block.status; });
      EXPECT_GE(blocks.size(), 48);
      ASSERT_OK(disk.open(blocks));
      EXPECT_OK(disk.read(blocks));
      disk.release(blocks);
      EXPECT_OK(disk.write(std::span(blocks).first(40)));
      disk.store.reset();
    });
  }
}

TEST(SpillOpen, AReadOnlyStoreChangesNoFile) {
  Disk disk;
  Block block = make_block("b", 100);
  ASSERT_OK(disk.open());
  ASSERT_OK(disk.write(block));
  disk.setup.read_only = true;
  ASSERT_OK(disk.open());
  disk.release({&block, 1});
  Block refused = make_block("refused", 100);
  EXPECT_THAT(disk.write(refused).message(), HasSubstr("Read-only"));
  disk.store.reset();
  EXPECT_OK(disk.verify(block));
}

TEST(SpillOpen, BadSettingsAreRefused) {
  Disk disk;
  std::filesystem::remove(disk.setup.directories[0]);
  EXPECT_THAT(disk.open().message(), HasSubstr(disk.setup.directories[0]));
  EXPECT_FALSE(probe_direct_io(disk.setup.directories[0]).ok());
  disk.setup.directories.clear();
  EXPECT_EQ(disk.open().code(), Code::kInvalidArgument);
}

void expect_access(const std::filesystem::path& path, mode_t mode, gid_t group) {
  struct stat found{};
  ASSERT_EQ(stat(path.c_str(), &found), 0) << path;
  EXPECT_EQ(found.st_mode & ACCESSPERMS, mode) << path;
  EXPECT_EQ(found.st_gid, group) << path;
}

TEST(SpillOpen, ModesDoNotDependOnTheUmask) {
  for (const bool shared : {false, true}) {
    Disk disk;
    const gid_t group = shared && geteuid() == 0 ? 4242 : getegid();
    if (shared) disk.setup.share_with = group;
    Block block = make_block("b", 1);
    const mode_t before = umask(shared ? 0777 : 0);
    EXPECT_TRUE(disk.open().ok() && disk.write(block).ok());
    umask(before);
    expect_access(disk.file_of(block), shared ? 0660 : 0600, group);
    expect_access(disk.file_of(block).parent_path(), shared ? 0770 : 0700, group);
    expect_access(disk.setup.directories[0] + "/fence", shared ? 0660 : 0600, group);
  }
}

TEST(SpillFence, ASecondStoreWaitsForTheFirstAndTouchesNothing) {
  Disk disk;
  Block block = make_block("b", 100);
  ASSERT_OK(disk.open());
  ASSERT_OK(disk.write(block));
  disk.setup.fence_timeout = Timeout(10);
  EXPECT_EQ(SpillStore::open(disk.setup).code(), Code::kTimedOut);
  EXPECT_OK(disk.read(block));
  EXPECT_OK(disk.open());
}

TEST(SpillFence, TheRingAloneKeepsTheLock) {
  if (const Status ring = probe_io_uring(); !ring) GTEST_SKIP() << ring.message();
  Disk disk(Backend::kUring);
  const std::filesystem::path fence = disk.setup.directories[0] + "/fence";
  Child child([&] {
    ASSERT_OK(disk.open());
    for (const auto& fd : std::filesystem::directory_iterator("/proc/self/fd")) {
      std::error_code ignored;
      if (std::filesystem::equivalent(fd, fence, ignored)) close(std::stoi(fd.path().filename()));
    }
    const os::Descriptor successor(::open(fence.c_str(), O_RDWR));
    ASSERT_TRUE(successor);
    EXPECT_NE(flock(successor.get(), LOCK_EX | LOCK_NB), 0);
  });
  EXPECT_EQ(child.wait(), 0);
  EXPECT_OK(disk.open());
}

SPILLWAY_TEST_ON_EACH_BACKEND(SpillAfterKill);

TEST_P(SpillAfterKill, NoWriteLandsOnceTheSuccessorIsOpen) {
  const Block old = make_block("old", kMiB);
  Block stream = make_block("stream", kMiB);
  stream.location = begin_stream(stream.name);
  for (int round = 0; round < 3; ++round) {
    store.reset();
    const spillway::testing::Latch writing;
    Child writer([&] {
      ASSERT_OK(open({&stream, 1}));
      for (int i = 0; i < 400; ++i)
        start_write(stream.name, old.content.bytes(), stream.location, 0);
      ASSERT_OK(await(*std::prev(write_requests.end(), 400)));
      writing.post();
      run_until([] { return false; });
    });
    ASSERT_TRUE(writing.wait());
    writer.kill();
    ASSERT_OK(open({&stream, 1}));
    ASSERT_OK(write_frame(stream, 0));
    EXPECT_OK(read(stream));
  }
}

}  // namespace
}  // namespace spillway::iouring
