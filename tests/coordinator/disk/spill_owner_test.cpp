#include <fcntl.h>
#include <sys/file.h>
#include <sys/mount.h>

#include <fstream>
#include <iterator>

#include "shm/os/descriptor.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

class SharedVolume : public ::testing::Test {
 protected:
  enum Field : std::uint8_t { kMagic, kBoot, kDevice, kStore, kInode, kMachine, kHost };

  StoreConfig on_the_volume() const {
    StoreConfig config = plain_pool(kMiB);
    config.max_blocks = 64;
    config.spill_directories = {volume_.path()};
    config.spill.backend = iouring::Backend::kThreads;  // A dead ring keeps the fence a while.
    return config;
  }

  // The directory of a store that has lost its coordinator and its segment.
  std::string leave(const std::function<void(Words&)>& edit_owner) const {
    TestStore store(on_the_volume());
    store.skip_final_check();
    EXPECT_OK(put_block(store.attach(), "spilled", 1000, kOnDisk));
    store.kill_coordinator();
    std::string directory = store.report().disk.directories[0];
    fs::remove(segment_path(store.name()));
    rewrite_owner(directory, edit_owner);
    return directory;
  }

  static void rewrite_owner(const std::string& directory, const std::function<void(Words&)>& edit) {
    std::ifstream in(directory + "/owner");
    Words fields(std::istream_iterator<std::string>(in), {});
    edit(fields);
    std::ofstream out(directory + "/owner");
    for (const std::string& field : fields) out << field << ' ';
  }
  static void as_first_release(Words& owner) {
    owner.resize(kInode);
    owner[kMagic] = "spillway-store";
  }

  std::string listing() const {
    return run_spillway({"stores", "--spill-dir", volume_.path()}).out;
  }
  static int remove(const std::string& directory) {
    return run_spillway({"stores", "--remove", directory}).status;
  }

  ScratchDirectory volume_;
};

TEST_F(SharedVolume, WhatIsNotKnownToBeGoneIsKeptListedAndRemovedOnRequest) {
  const Words unseen{leave([](Words& owner) { owner[kBoot] = owner[kMachine] = "other"; }),
                     leave([](Words& owner) { owner[kBoot] = owner[kHost] = "other"; }),
                     leave([](Words& owner) { owner[kBoot] = "unknown"; }),
                     leave([](Words& owner) { owner[kDevice] += "1"; }),
                     leave([](Words& owner) { owner[kInode] += "1"; }),
                     leave(as_first_release),
                     leave([](Words& owner) {
                       as_first_release(owner);
                       owner[kBoot] = "other";
                     })};
  const TestStore next(on_the_volume());
  EXPECT_TRUE(says(listing(), unseen));
  for (const std::string& directory : unseen) {
    EXPECT_EQ(spill_files(directory).size(), 1U) << directory;
    EXPECT_EQ(remove(directory + "/"), 0);
    EXPECT_FALSE(fs::exists(directory));
  }
}

TEST_F(SharedVolume, AStoreServedOnAnotherHostIsNeitherListedNorRemoved) {
  const TestStore first(on_the_volume());
  ASSERT_OK(put_block(first.attach(), "spilled", 1000, kOnDisk));
  const std::string directory = first.report().disk.directories[0];
  const ScratchDirectory notes;
  std::ofstream(notes.path() + "/boot") << "another-boot\n";
  with_private_mounts([&] {
    mount_tmpfs("/dev/shm", 64 * kMiB);
    ASSERT_EQ(::mount((notes.path() + "/boot").c_str(), "/proc/sys/kernel/random/boot_id", nullptr,
                      MS_BIND, nullptr),
              0);
    const TestStore second(on_the_volume());
    EXPECT_EQ(listing().find(directory), std::string::npos);
    EXPECT_EQ(remove(directory), 4);
  });
  EXPECT_TRUE(reads_back(first.attach(), "spilled", 1000));
}

TEST_F(SharedVolume, ALockedFenceAloneShowsThatAStoreLives) {
  const std::string directory = leave(as_first_release);
  const os::Descriptor fence(::open((directory + "/fence").c_str(), O_RDWR | O_CLOEXEC));
  ASSERT_EQ(::flock(fence.get(), LOCK_EX), 0);
  EXPECT_EQ(remove(directory), 4);
}

TEST_F(SharedVolume, RemovalRefusesAnUnattendedStoreAndWhatIsNoStores) {
  TestStore store(on_the_volume());
  store.kill_coordinator();
  EXPECT_EQ(remove(store.report().disk.directories[0]), 4);
  const std::string sparks = volume_.path() + "/blockmgr-0b1d7c52";
  fs::create_directory(sparks);
  fs::permissions(sparks, fs::perms::owner_all);
  for (const std::string& other : {sparks, volume_.path(), sparks + "/absent"})
    EXPECT_EQ(remove(other), 2) << other;
  EXPECT_TRUE(fs::exists(sparks));
}

TEST_F(SharedVolume, AdoptionRenewsTheFirstReleasesRecordAndLocksOutAgeing) {
  TestStore store(on_the_volume());
  const std::string directory = store.report().disk.directories[0];
  const std::string record = file_contents(directory + "/owner");
  const auto would_be_aged = [&] {  // As systemd-tmpfiles decides.
    const os::Descriptor fd(::open(directory.c_str(), O_RDONLY | O_CLOEXEC));
    return ::flock(fd.get(), LOCK_EX | LOCK_NB) == 0;
  };
  EXPECT_FALSE(would_be_aged());
  store.kill_coordinator();
  rewrite_owner(directory, as_first_release);
  store.start_coordinator();
  EXPECT_FALSE(would_be_aged());
  EXPECT_EQ(file_contents(directory + "/owner"), record);
}

}  // namespace
}  // namespace spillway::testing
