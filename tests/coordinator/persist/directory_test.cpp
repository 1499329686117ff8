#include <fcntl.h>
#include <sys/file.h>

#include <fstream>
#include <map>

#include "tests/coordinator/persist/fixture.hpp"

namespace spillway::testing {
namespace {

class DataDirectoryTest : public Persistent {
 protected:
  // More than the pool, and in files of their own too.
  static void fill(const Client& client, const std::string& prefix) {
    for (int i = 0; i < 12; ++i) {
      ASSERT_OK(put_named(client, prefix + std::to_string(i), kMiB + i));
      ASSERT_OK(client.flush());
    }
  }
  static AssertionResult is_filled(const Client& client, const std::string& prefix) {
    for (int i = 0; i < 12; ++i) {
      if (auto has = has_named(client, prefix + std::to_string(i), kMiB + i); !has) return has;
    }
    return ::testing::AssertionSuccess();
  }
  static void copy(const std::string& from, const std::string& to) {
    ASSERT_EQ(RunningCommand({"cp", "-a", from, to}).wait().status, 0);
  }
  StoreConfig another_on(const std::string& directory) const {
    StoreConfig config = plain_pool(8 * kMiB);
    config.persist = directory;
    return config;
  }
};

TEST_F(DataDirectoryTest, CanBeMovedAndReopenedWithOtherPoolsAndMoreDirectories) {
  fill(reopen(), "a");
  store_.reset();
  config_.persist = path("moved, with ü");
  fs::rename(data_directory_, config_.persist);
  config_.memory = alloc::MemorySettings{.on_heap = 0, .off_heap = 32 * kMiB, .reserved = 0};
  config_.spill_directories = {path("second"), path("third")};
  config_.spill.sub_directories = 7;
  fill(reopen(), "b");
  EXPECT_GT(allocated_bytes(path("third")), kMiB);

  config_.spill_directories = {};
  const Client client = reopen();
  EXPECT_TRUE(is_filled(client, "a"));
  EXPECT_TRUE(is_filled(client, "b"));
}

TEST_F(DataDirectoryTest, ACopyGoesItsOwnWay) {
  const Client client = reopen();
  fill(client, "a");
  copy(data_directory_, path("copy"));
  const TestStore other(another_on(path("copy")));
  ASSERT_OK(client.remove_prefix("a"));
  ASSERT_OK(client.flush());
  EXPECT_TRUE(is_filled(other.attach(), "a"));
}

TEST_F(DataDirectoryTest, AHardLinkedCopyAndItsOriginalDoNotChangeEachOther) {
  config_.spill_directories = {path("second")};
  fill(reopen(), "a");
  store_.reset();
  fs::create_directory(path("copies"));
  ASSERT_EQ(
      RunningCommand({"cp", "-al", data_directory_, path("second"), path("copies")}).wait().status,
      0);
  const auto contents_of = [](const std::vector<std::string>& directories) {
    std::map<fs::path, std::size_t> hashes;
    for (const std::string& directory : directories) {
      for (const auto& entry : fs::recursive_directory_iterator(directory)) {
        if (entry.is_regular_file())
          hashes[entry.path()] = std::hash<std::string>()(file_contents(entry.path()));
      }
    }
    return hashes;
  };
  const auto original = contents_of({data_directory_, path("second")});
  {
    StoreConfig config = another_on(path("copies/home"));
    config.spill_directories = {path("copies/second")};
    const TestStore other(config);
    const Client client = other.attach();
    EXPECT_TRUE(is_filled(client, "a"));
    ASSERT_OK(client.remove_prefix("a"));
    ASSERT_OK(client.flush());
    EXPECT_TRUE(eventually([&] { return other.report().disk.used_bytes == 0; }));
  }
  EXPECT_EQ(contents_of({data_directory_, path("second")}), original);
  EXPECT_TRUE(is_filled(reopen(), "a"));
}

TEST_F(DataDirectoryTest, ACopyCannotTakeTheOriginalsOtherDirectories) {
  config_.spill_directories = {path("second")};
  fill(reopen(), "a");
  store_.reset();
  copy(data_directory_, path("copy"));
  StoreConfig config = another_on(path("copy"));
  EXPECT_THAT(refusal(config), HasSubstr("is a copy of"));
  fs::rename(path("second"), path("moved"));
  config_.spill_directories = config.spill_directories = {path("moved")};
  reopen();
  store_.reset();
  EXPECT_THAT(refusal(config), HasSubstr("is a copy of"));
  copy(path("moved"), path("second copy"));
  config.spill_directories = {path("second copy")};
  const TestStore other(config);
  EXPECT_TRUE(is_filled(other.attach(), "a"));
  ASSERT_OK(other.attach().remove_prefix("a"));
  ASSERT_OK(other.attach().flush());
  EXPECT_TRUE(is_filled(reopen(), "a"));
}

TEST_F(DataDirectoryTest, IsRefusedWhileAnotherDirectoryIsAwayAndLosesNothing) {
  config_.spill_directories = {path("second")};
  fill(reopen(), "a");
  store_.reset();
  fs::rename(path("second"), path("away"));
  EXPECT_THAT(refusal(config_), HasSubstr("which is missing"));
  config_.spill_directories = {path("away")};
  EXPECT_TRUE(is_filled(reopen(), "a"));
}

TEST_F(DataDirectoryTest, IsRefusedWhileInUseThoughTheCoordinatorBeDead) {
  const Client client = reopen();
  ASSERT_OK(put_named(client, "block", 100));
  fs::create_directory_symlink(data_directory_, path("link"));
  EXPECT_THAT(refusal(another_on(path("link"))), HasSubstr("is in use by another store"));
  store_->kill_coordinator();
  EXPECT_THAT(refusal(another_on(data_directory_ + "/")), HasSubstr(config_.store));
  const CommandResult elsewhere = run({"serve", "--persist", path("other")});
  EXPECT_THAT(elsewhere.err, HasSubstr("exists with other --persist"));
  EXPECT_TRUE(has_named(reopen(), "block", 100));
}

// As a coordinator on another host of an NFS volume has it: the file's lock, and no other.
TEST_F(DataDirectoryTest, IsUntouchedWhileAnotherHostHasItsFence) {
  ASSERT_OK(put_named(reopen(), "block", 100));
  store_.reset();
  const auto catalogs = [&] {
    return file_contents(data_directory_ + "/catalog.0") +
           file_contents(data_directory_ + "/catalog.1");
  };
  const std::string before = catalogs();
  {
    const os::Descriptor fence(::open((data_directory_ + "/fence").c_str(), O_RDWR | O_CLOEXEC));
    ASSERT_EQ(::flock(fence.get(), LOCK_EX), 0);
    EXPECT_THAT(refusal(config_), HasSubstr("on a host that shares it"));
  }
  EXPECT_TRUE(catalogs() == before);
  EXPECT_TRUE(has_named(reopen(), "block", 100));
}

TEST_F(DataDirectoryTest, HasItsFenceLockedFromBeforeTheFirstCatalogIsWritten) {
  config_.spill.sync = [&](int) {
    const os::Descriptor fence(::open((data_directory_ + "/fence").c_str(), O_RDWR | O_CLOEXEC));
    const bool locked = fence && ::flock(fence.get(), LOCK_EX | LOCK_NB) != 0;
    if (!locked && fs::exists(data_directory_) && !fs::is_empty(data_directory_))
      fs::create_directory(path("open"));
    return 0;
  };
  ASSERT_OK(put_named(reopen(), "block", 100));
  ASSERT_OK(reopen().flush());
  EXPECT_FALSE(fs::exists(path("open")));
}

TEST_F(DataDirectoryTest, OpensAfterAFirstStartThatFailed) {
  StoreConfig huge = plain_pool(kGiB * 1024 * 16);
  huge.persist = data_directory_;
  EXPECT_THAT(refusal(huge), HasSubstr("/dev/shm"));
  EXPECT_OK(reopen().flush());
}

TEST_F(DataDirectoryTest, TakesNoScratchSpaceFromAVariableOrAFile) {
  std::ofstream(path("conf")) << "spark.local.dir " << path("scratch");
  for (const auto& [variable, value] : {std::pair("SPILLWAY_SPILL_DIR", path("scratch")),
                                        std::pair("SPILLWAY_CONF", path("conf"))}) {
    const auto serve = [&, environment = std::map<std::string, std::string>{{variable, value}}](
                           const std::string& persist) {
      CommandOptions options{.environment = environment};
      options.environment["SPILLWAY_PERSIST"] = persist;
      RunningCommand server =
          start_spillway({"serve", "--store", config_.store, "--memory", "8m"}, options);
      EXPECT_TRUE(eventually([&] { return !server.out().empty(); })) << server.err();
      return server;
    };
    serve(data_directory_);  // Killed, and then adopted with no word of its directory.
    const RunningCommand adopter = serve("");
    const StoreReport report = Client::attach(config_.store)->report().value();
    EXPECT_EQ(report.persistence.directory, data_directory_);
    EXPECT_THAT(report.disk.directories, ::testing::ElementsAre(data_directory_));
    EXPECT_EQ(run({"stop"}).status, 0);
    EXPECT_FALSE(fs::exists(path("scratch")));
  }
}

TEST_F(DataDirectoryTest, OnAFileSystemInMemoryItGetsAWarning) {
  const std::string in_memory = "/dev/shm/" + config_.store;
  const auto serve = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"serve", "--detach", "--memory", "8m"});
    const std::string said = run(flags).err;
    const std::string shown = run({"status"}).out;
    EXPECT_EQ(run({"stop", "--erase"}).status, 0);
    fs::remove(in_memory);
    return std::vector{said, shown};
  };
  const auto warns = ::testing::ContainsRegex("reboot[[:space:]]+loses");
  EXPECT_THAT(serve({"--persist", in_memory}), ::testing::Each(warns));
  EXPECT_THAT(serve({"--persist", data_directory_, "--spill-dir", in_memory}),
              ::testing::Each(warns));
  EXPECT_THAT(serve({"--persist", data_directory_}), ::testing::Each(::testing::Not(warns)));
  EXPECT_THAT(serve({"--spill-dir", in_memory}), ::testing::Each(::testing::Not(warns)));
}

TEST_F(DataDirectoryTest, IsNotMadeAfreshForAStoreWhoseVolumeIsAway) {
  ASSERT_OK(put_named(reopen(), "block", 100, {.level = Level::kDiskOnly}));
  store_->kill_coordinator();
  fs::rename(data_directory_, path("away"));
  fs::create_directory(data_directory_);
  EXPECT_THAT(run({"serve"}).err, HasSubstr("mount it"));
  EXPECT_THAT(run({"stop"}).err, HasSubstr("mount it"));
  fs::rename(path("away"), data_directory_);
  EXPECT_TRUE(has_named(reopen(), "block", 100));
}

TEST_F(DataDirectoryTest, IsRefusedIfItHoldsOtherFilesOrIsAFile) {
  fs::create_directories(data_directory_ + "/lost+found");
  std::ofstream(data_directory_ + "/thesis.tex") << "mine";
  EXPECT_THAT(refusal(config_), HasSubstr("thesis.tex"));
  EXPECT_THAT(refusal(another_on(data_directory_ + "/thesis.tex")), HasSubstr("Not a directory"));
  EXPECT_EQ(std::distance(fs::directory_iterator(data_directory_), {}), 2);
  EXPECT_EQ(file_contents(data_directory_ + "/thesis.tex"), "mine");
  EXPECT_EQ(Client::attach(config_.store).code(), Code::kNoStore);
  fs::remove(data_directory_ + "/thesis.tex");
  EXPECT_OK(reopen().flush());
}

TEST_F(DataDirectoryTest, TooFewRowsAreRefusedAndNothingIsLost) {
  fill(reopen(), "a");
  store_.reset();
  config_.max_blocks = 5;
  EXPECT_THAT(refusal(config_), HasSubstr("a store of 12 blocks"));
  config_.max_blocks.reset();
  EXPECT_TRUE(is_filled(reopen(), "a"));
}

TEST_F(DataDirectoryTest, EraseDeletesTheStoresFilesAndNoOthers) {
  config_.spill_directories = {path("second")};
  fill(reopen(), "a");
  ASSERT_EQ(run({"stop", "--erase"}).status, 0);
  store_->skip_final_check();
  EXPECT_FALSE(fs::exists(data_directory_));
  EXPECT_TRUE(fs::is_empty(path("second")));

  fill(reopen(), "a");
  std::ofstream(data_directory_ + "/notes") << "mine";
  store_->kill_coordinator();
  ASSERT_EQ(run({"stop", "--erase"}).status, 0);
  store_->skip_final_check();
  EXPECT_EQ(std::distance(fs::directory_iterator(data_directory_), {}), 1);
  EXPECT_EQ(file_contents(data_directory_ + "/notes"), "mine");
}

TEST_F(DataDirectoryTest, DamageToEitherCopyOfTheCatalogCostsNothingAndIsReported) {
  for (const std::string copy : {"/catalog.0", "/catalog.1"}) {
    Client client = reopen();
    fill(client, "a");
    ASSERT_OK(put_named(client, "removed", 10));
    ASSERT_OK(client.flush());
    ASSERT_OK(client.remove("removed"));
    store_.reset();
    for (std::uint64_t at = 40; at < fs::file_size(data_directory_ + copy); at += 4096)
      overwrite(data_directory_ + copy, at - 20, "damage");
    client = reopen();
    EXPECT_TRUE(is_filled(client, "a"));
    EXPECT_FALSE(client.contains("removed"));
    EXPECT_THAT(run({"status"}).out, HasSubstr("has been mended"));
    store_.reset();
    fs::remove(data_directory_ + copy);
    EXPECT_TRUE(is_filled(reopen(), "a"));
    EXPECT_EQ(reopen().report()->persistence.damage, "");
  }
}

TEST_F(DataDirectoryTest, ACopyOfTheCatalogThatIsDeletedInUseIsMadeAgain) {
  const Client client = reopen();
  ASSERT_OK(put_named(client, "before", 10));
  ASSERT_OK(client.flush());
  fs::remove(data_directory_ + "/catalog.0");
  ASSERT_OK(put_named(client, "after", 10));
  ASSERT_OK(client.flush());
  store_->lose_memory();
  fs::remove(data_directory_ + "/catalog.1");
  EXPECT_EQ(reopen().list()->size(), 2);
}

TEST_F(DataDirectoryTest, WithNoCatalogLeftItIsRefusedAndUntouched) {
  fill(reopen(), "a");
  store_.reset();
  for (const std::string copy : {"/catalog.0", "/catalog.1"})
    fs::resize_file(data_directory_ + copy, 10);
  const std::uint64_t before = allocated_bytes(data_directory_);
  EXPECT_THAT(refusal(config_), HasSubstr("neither copy"));
  EXPECT_EQ(allocated_bytes(data_directory_), before);
}

TEST_F(DataDirectoryTest, ADamagedPayloadCostsOnlyItsBlock) {
  Client client = reopen();
  for (const std::string name : {"before", "victim", "after"})
    ASSERT_OK(client.put(name, "payload of " + name));
  store_.reset();
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(data_directory_)) {
    if (!file.path().filename().string().starts_with("spill_")) continue;
    const std::size_t at = file_contents(file.path()).find("payload of victim");
    if (at != std::string::npos) overwrite(file.path(), at, "P");
  }
  client = reopen();
  EXPECT_THAT(run({"check"}).out, HasSubstr("victim"));
  EXPECT_EQ(client.get("victim").code(), Code::kCorrupt);
  client = reopen();
  EXPECT_FALSE(client.contains("victim"));
  EXPECT_EQ(client.get("before")->text(), "payload of before");
  EXPECT_EQ(client.get("after")->text(), "payload of after");
}

}  // namespace
}  // namespace spillway::testing
