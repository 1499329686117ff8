#include <csignal>
#include <thread>

#include "tests/coordinator/persist/fixture.hpp"

namespace spillway::testing {
namespace {

TEST_F(Persistent, AStopKeepsEveryKindOfLastingBlockWithItsGroupLevelTypeAndTimes) {
  const std::string long_name(kMaxNameLength, 'x');
  const std::vector<std::pair<std::string, std::uint64_t>> blocks{
      {"empty", 0}, {"größe", 1}, {long_name, 5000}, {"frames", 3 * kMiB + 1}, {"huge", 20 * kMiB}};
  Client client = reopen();
  for (const auto& [name, size] : blocks)
    ASSERT_OK(put_named(client, name, size, {.group = name, .type = UINT64_MAX - size}));
  ASSERT_OK(put_named(client, "disk", 100, {.level = Level::kDiskOnly}));
  ASSERT_OK(put_named(client, "timed", 100, {.ttl = std::chrono::hours(1)}));
  ASSERT_OK(put_named(client, "brief", 100, {.ttl = std::chrono::seconds(1)}));
  ASSERT_OK(put_named(client, "memory", 100, {.level = Level::kMemoryOnly}));
  ASSERT_OK(put_named(client, "owned", 100, {.level = Level::kDiskOnly, .owned = true}));
  ASSERT_OK(client.lease_group("job", kForever));
  ASSERT_OK(put_named(client, "leased", 100, {.level = Level::kDiskOnly, .group = "job"}));
  const Result<Writer> unsealed = client.create("unsealed", 100);
  ASSERT_OK(client.flush());
  ASSERT_EQ(run({"stop"}).status, 0);
  EXPECT_EQ(client.flush().code(), Code::kNoStore);
  store_->skip_final_check();
  std::this_thread::sleep_for(std::chrono::seconds(2));

  client = reopen();
  EXPECT_EQ(client.report()->disk.restored_blocks, 0);
  EXPECT_EQ(client.list()->size(), blocks.size() + 2);
  for (const auto& [name, size] : blocks) {
    const BlockInfo info = client.info(name).value();
    EXPECT_EQ(info.group, name);
    EXPECT_EQ(info.level, Level::kMemoryAndDiskSer);
    EXPECT_EQ(info.type, UINT64_MAX - size);
    EXPECT_GE(info.age, std::chrono::seconds(1));
    EXPECT_FALSE(info.ttl);
    EXPECT_TRUE(has_named(client, name, size));
  }
  EXPECT_EQ(client.info("disk")->level, Level::kDiskOnly);
  EXPECT_LT(client.info("timed")->ttl.value_or(kForever), std::chrono::seconds(3599));
}

TEST_F(Persistent, BlocksAndRemovalsAreSavedUnasked) {
  Client client = reopen();
  ASSERT_OK(put_named(client, "old", 100));
  ASSERT_OK(client.flush());
  const std::uint64_t before = fs::file_size(data_directory_ + "/catalog.1");
  ASSERT_OK(client.remove("old"));
  ASSERT_OK(put_named(client, "new", 100));
  ASSERT_TRUE(eventually([&] {
    return fs::file_size(data_directory_ + "/catalog.1") > before && client.info("new")->on_disk &&
           client.report()->persistence.unsaved_ms == 0;
  }));
  client = reboot();
  EXPECT_FALSE(client.contains("old"));
  EXPECT_TRUE(has_named(client, "new", 100));
}

TEST_F(Persistent, ViewedBlocksAreSavedAndTheirRemovalToo) {
  Client client = reopen();
  std::vector<View> views;
  for (const char* name : {"kept", "removed", "replaced", "demoted"}) {
    ASSERT_OK(put_named(client, name, 100 * kKiB));
    views.push_back(client.get(name).value());
  }
  // An evictor sets them aside, out of the write queue's reach.
  for (int i = 0; i < 20; ++i) ASSERT_OK(put_named(client, std::to_string(i), kMiB));
  ASSERT_OK(client.flush());
  ASSERT_OK(client.remove("removed"));
  ASSERT_OK(put_named(client, "replaced", 10, {}, 1));
  ASSERT_OK(put_named(client, "demoted", 10, {.level = Level::kMemoryOnly}));
  ASSERT_OK(client.flush());
  client = reboot();
  EXPECT_TRUE(has_named(client, "kept", 100 * kKiB));
  EXPECT_TRUE(has_named(client, "replaced", 10, 1));
  EXPECT_FALSE(client.contains("removed"));
  EXPECT_FALSE(client.contains("demoted"));
}

TEST_F(Persistent, AFlushEndsThoughItsNameIsReplacedFasterThanTheDiskWrites) {
  Client client = reopen();
  std::atomic<std::uint64_t> version = 0;
  std::uint64_t flushed = 0;
  {
    const std::jthread replacer([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++version)
        EXPECT_OK(put_named(client, "hot", 20'000, {.type = version + 1}, version + 1));
    });
    for (int round = 0; round < 10; ++round) {
      ASSERT_TRUE(eventually([&] { return version > flushed; }));
      flushed = version;
      ASSERT_OK(client.flush());
    }
  }
  client = reboot();
  const TypeTag found = client.info("hot").value().type;
  EXPECT_GE(found, flushed);
  EXPECT_TRUE(has_named(client, "hot", 20'000, found));
}

TEST_F(Persistent, WhatADeadCoordinatorHadNotSavedIsSavedByItsSuccessorOrByStop) {
  Client client = reopen();
  for (const char* name : {"first", "second"}) ASSERT_OK(put_named(client, name, 100));
  ASSERT_OK(client.flush());
  store_->kill_coordinator();
  ASSERT_OK(client.remove("first"));
  ASSERT_OK(put_named(client, "third", 100));
  const Status unserved = store_->attach({.timeout = Timeout(100)}).flush();
  EXPECT_EQ(unserved.code(), Code::kTimedOut);
  EXPECT_THAT(unserved.message(), HasSubstr("spillway serve"));
  store_->start_coordinator();
  ASSERT_OK(client.flush());
  client = reboot();
  EXPECT_FALSE(client.contains("first"));
  EXPECT_TRUE(has_named(client, "third", 100));

  store_->kill_coordinator();
  ASSERT_OK(client.remove("second"));
  ASSERT_OK(put_named(client, "fourth", 100));
  const CommandResult stopped = run({"stop"});
  ASSERT_EQ(stopped.status, 0) << stopped;
  store_->skip_final_check();
  client = reopen();
  EXPECT_FALSE(client.contains("second"));
  EXPECT_TRUE(has_named(client, "fourth", 100));
}

TEST_F(Persistent, TheRemovalOfAViewedBlockOutlastsACoordinatorThatDiesInItsSave) {
  const std::string stalled = path("stalled");
  const Latch saving;
  config_.spill.sync = [&](int) {
    if (fs::exists(stalled)) {
      saving.post();
      sleep_until_killed();
    }
    return 0;
  };
  Client client = reopen();
  ASSERT_OK(put_named(client, "viewed", 100));
  ASSERT_OK(client.flush());
  const View view = client.get("viewed").value();
  fs::create_directory(stalled);
  ASSERT_OK(put_named(client, "other", 100));  // Its sync comes before the catalog's write.
  ASSERT_OK(client.remove("viewed"));
  ASSERT_TRUE(saving.wait());
  store_->kill_coordinator();
  fs::remove(stalled);
  store_->start_coordinator();
  ASSERT_OK(client.flush());
  EXPECT_FALSE(reboot().contains("viewed"));
}

TEST_F(Persistent, SigtermFlushesWithKeepOrWithout) {
  for (const std::string flag : {"--keep", "--spill-compress"}) {
    RunningCommand server = start_spillway(
        {"serve", "--store", config_.store, "--memory", "8m", "--persist", data_directory_, flag});
    ASSERT_TRUE(
        eventually([&] { return server.out().find(data_directory_) != std::string::npos; }));
    ASSERT_OK(put_named(Client::attach(config_.store).value(), flag, 100));
    ::kill(server.pid(), SIGTERM);
    ASSERT_EQ(server.wait().status, 0);
    EXPECT_EQ(remove_segment(config_.store), flag == "--keep");
  }
  const Client client = reopen();
  EXPECT_TRUE(has_named(client, "--keep", 100));
  EXPECT_TRUE(has_named(client, "--spill-compress", 100));
}

TEST_F(Persistent, IfTheLastFlushFailsTheStoreStaysInMemoryForTheNextServe) {
  const auto serve_with = [&](const std::string& limit) {
    RunningCommand server = start_spillway({"serve", "--store", config_.store, "--memory", "8m",
                                            "--persist", data_directory_, "--spill-limit", limit});
    EXPECT_TRUE(
        eventually([&] { return server.out().find(data_directory_) != std::string::npos; }));
    return server;
  };
  RunningCommand cramped = serve_with("1m");
  ASSERT_OK(put_named(Client::attach(config_.store).value(), "block", 2 * kMiB));
  ::kill(cramped.pid(), SIGTERM);
  // With no coordinator left, `stop` tries the flush itself.
  for (const CommandResult& ended : {cramped.wait(), run({"stop"})}) {
    EXPECT_NE(ended.status, 0);
    EXPECT_THAT(ended.err, ::testing::AllOf(HasSubstr("--spill-limit"),
                                            HasSubstr("stays in memory for the next")));
  }

  RunningCommand roomy = serve_with("4m");
  EXPECT_EQ(run({"stop"}).status, 0);
  EXPECT_EQ(roomy.wait().status, 0);
  EXPECT_TRUE(has_named(reopen(), "block", 2 * kMiB));
}

TEST_F(Persistent, AFailedSyncFailsTheFlushAndTheStopAndLosesNothing) {
  const std::string broken = path("broken");
  config_.spill.sync = [broken](int fd) {
    const bool catalog =
        fs::read_symlink("/proc/self/fd/" + std::to_string(fd)).stem() == "catalog";
    if (!fs::exists(broken) || !catalog) return 0;
    errno = EIO;
    return -1;
  };
  Client client = reopen();
  ASSERT_OK(put_named(client, "block", 100));
  ASSERT_OK(client.flush());
  fs::create_directory(broken);
  ASSERT_OK(put_named(client, "block", 200, {}, 1));
  EXPECT_EQ(client.flush().code(), Code::kIo);
  EXPECT_THAT(client.report()->persistence.error, HasSubstr("catalog.0"));
  const CommandResult stopped = run({"stop"});
  EXPECT_NE(stopped.status, 0);
  EXPECT_THAT(stopped.err, HasSubstr("The store goes on"));

  fs::remove(broken);
  EXPECT_EQ(run({"flush"}).status, 0);
  EXPECT_EQ(client.report()->persistence.error, "");
  client = reboot();
  EXPECT_TRUE(has_named(client, "block", 200, 1));
  EXPECT_EQ(client.report()->persistence.damage, "");
}

TEST_F(Persistent, ABlockWhoseFileFailedToSyncIsWrittenAgain) {
  const std::string broken = path("broken");
  // As the kernel does, it loses the bytes and says so once.
  config_.spill.sync = [broken](int fd) {
    const fs::path file = fs::read_symlink("/proc/self/fd/" + std::to_string(fd));
    if (!file.filename().string().starts_with("spill_") || !fs::remove(broken)) return 0;
    overwrite(file, 0, std::string(4096, '\0'));
    errno = EIO;
    return -1;
  };
  const Client client = reopen();
  fs::create_directory(broken);
  ASSERT_OK(put_named(client, "block", 100));
  // Unless a save that nobody asked for met the failure first.
  const Status first = client.flush();
  EXPECT_TRUE(first.ok() || first.code() == Code::kIo) << first.message();
  ASSERT_OK(client.flush());
  EXPECT_FALSE(fs::exists(broken));
  EXPECT_TRUE(has_named(reboot(), "block", 100));
}

TEST(Scratch, AFlushSaysThatNothingLasts) {
  const TestStore store(kMiB);
  const Status flushed = store.attach().flush();
  EXPECT_EQ(flushed.code(), Code::kInvalidArgument);
  EXPECT_THAT(flushed.message(), HasSubstr("--persist"));
}

TEST_F(Persistent, AStoreOfFormat2Opens) {
  ASSERT_EQ(RunningCommand({"tar", "-xzSf", SPILLWAY_FORMAT_2_FIXTURE, "-C", scratch_.path(),
                            "--no-same-owner"})
                .wait()
                .status,
            0);
  const Client client = reopen();
  EXPECT_EQ(client.report()->persistence.damage, "");
  EXPECT_EQ(client.list()->size(), 3);
  EXPECT_EQ(client.get("replaced")->text(), "new\n");
  EXPECT_EQ(client.info("replaced")->group, "letters");
  EXPECT_EQ(client.get("empty")->size(), 0);
  EXPECT_EQ(client.get("frames")->text(), std::string(2 * kMiB + 1, 'z'));
  EXPECT_EQ(client.info("frames")->level, Level::kDiskOnly);
}

}  // namespace
}  // namespace spillway::testing
