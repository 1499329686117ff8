#include "tools/backup/backup.hpp"

#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <set>
#include <thread>

#include "tests/coordinator/persist/fixture.hpp"
#include "tests/support/change_log.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/support/volatile_disk.hpp"

namespace spillway::testing {
namespace {

using ::testing::AllOf;
using ::testing::Not;

class Backup : public Persistent {
 protected:
  // Empty, batched, aligned, of two frames in a pack, and in a file of its own.
  static constexpr std::array<std::uint64_t, 7> kSizes{0,    1,        3000,         100'000,
                                                       kMiB, kMiB + 1, 17 * kMiB + 5};

  static void fill(const Client& client, PutOptions options = {}, std::uint64_t version = 0) {
    options.type = version;
    for (const std::uint64_t size : kSizes)
      ASSERT_OK(put_named(client, std::to_string(size), size, options, version));
  }
  // Each block may be of any version, which its type tells.
  static AssertionResult is_filled(const Client& client) {
    for (const std::uint64_t size : kSizes) {
      const Result<BlockInfo> info = client.info(std::to_string(size));
      if (!info) return succeeded(info);
      if (auto has = has_named(client, info->name, size, info->type); !has) return has;
    }
    return ::testing::AssertionSuccess();
  }
  static StoreConfig on(const std::string& directory) {
    StoreConfig config = plain_pool(8 * kMiB);
    config.persist = directory;
    return config;
  }
  // Runs `action` once, when the catalog has been read and the copying has begun.
  Result<tools::BackupReport> back_up_with(const std::function<void()>& action) const {
    bool done = false;
    return tools::back_up(
        {.destination = copy_, .attach = {.store = config_.store}, .on_copy_progress = [&](double) {
           if (!std::exchange(done, true)) action();
         }});
  }
  void damage(const std::string& text) const {
    for (const fs::path& file : spill_files(data_directory_)) {
      const std::size_t at = file_contents(file).find(text);
      if (at != std::string::npos) flip_byte(file, at);
    }
  }

  const std::string copy_ = path("copy");
};

TEST_F(Backup, IsOneDirectoryThatOpensBesideTheOriginalWithAllThatIsKept) {
  config_.spill_directories = {path("second"), path("third")};
  const Client client = reopen();
  fill(client);
  ASSERT_OK(put_named(
      client, "described", 10,
      {.level = Level::kDiskOnly, .group = "g", .type = 7, .ttl = std::chrono::hours(1)}));
  ASSERT_OK(put_named(client, "memory", 10, {.level = Level::kMemoryOnly}));
  ASSERT_OK(put_named(client, "owned", 10, {.owned = true}));
  ASSERT_OK(client.lease_group("leased", std::chrono::hours(1)));
  ASSERT_OK(put_named(client, "in-lease", 10, {.group = "leased"}));
  ASSERT_TRUE(eventually([&] { return client.info("described")->age >= std::chrono::seconds(2); }));
  ASSERT_OK(put_named(client, "unflushed", 10));

  const CommandResult result = run({"backup", copy_});
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, HasSubstr("Backed up 9 blocks"));
  fs::rename(copy_, path("moved"));
  const TestStore restored(on(path("moved")));
  const Client reader = restored.attach();
  EXPECT_EQ(restored.report().disk.directories.size(), 1U);
  EXPECT_EQ(restored.report().persistence.damage, "");
  EXPECT_TRUE(is_filled(reader));
  EXPECT_TRUE(has_named(reader, "unflushed", 10));
  EXPECT_EQ(reader.list()->size(), 9U);
  const BlockInfo info = reader.info("described").value();
  EXPECT_EQ(std::tuple(info.level, info.group, info.type), std::tuple(Level::kDiskOnly, "g", 7U));
  EXPECT_GE(info.age, std::chrono::seconds(2));
  EXPECT_LT(info.ttl.value(), std::chrono::hours(1));

  fill(reader, {}, 1);
  ASSERT_OK(reader.flush());
  EXPECT_TRUE(has_named(client, "3000", 3000, 0));
}

TEST_F(Backup, KeepsCompressedBlocksSmall) {
  config_.spill.compress = true;
  const Client client = reopen();
  const std::string text(5 * kMiB + 3, 'x');
  ASSERT_OK(client.put("large", text));
  ASSERT_OK(client.put("small", text.substr(0, 200'000)));
  ASSERT_EQ(run({"backup", copy_}).status, 0);
  EXPECT_LT(disk_use(copy_), kMiB / 4);
  const TestStore restored(on(copy_));
  EXPECT_TRUE(restored.attach().get("large")->text() == text);
  EXPECT_TRUE(restored.attach().get("small")->text() == text.substr(0, 200'000));
}

TEST_F(Backup, OfAnEmptyStoreIsAnEmptyStore) {
  reopen();
  ASSERT_EQ(run({"backup", copy_}).status, 0);
  EXPECT_TRUE(TestStore(on(copy_)).attach().list()->empty());
}

TEST_F(Backup, TakesTheCurrentBlockOfANameWhoseRecordHasGone) {
  const Client client = reopen();
  const auto put_large = [&](const char* name) { return put_named(client, name, 17 * kMiB); };
  ASSERT_OK(put_large("first"));  // The others change while this is being copied.
  ASSERT_OK(client.flush());
  fill(client);
  for (const char* name : {"removed", "in-memory", "leased"}) ASSERT_OK(put_large(name));
  ASSERT_OK(client.flush());
  const std::vector<fs::path> files = spill_files(data_directory_);

  ASSERT_OK(back_up_with([&] {
    fill(client, {.group = "later"}, 1);
    ASSERT_OK(client.remove("removed"));
    ASSERT_OK(put_named(client, "in-memory", 10, {.level = Level::kMemoryOnly}));
    ASSERT_OK(client.lease_group("lease", std::chrono::hours(1)));
    ASSERT_OK(put_named(client, "leased", 10, {.group = "lease"}));
    ASSERT_OK(client.flush());
    const auto is_gone = [](const fs::path& file) { return !fs::exists(file); };
    ASSERT_TRUE(eventually([&] { return std::ranges::count_if(files, is_gone) >= 4; }));
  }));

  const TestStore restored(on(copy_));
  const Client reader = restored.attach();
  EXPECT_TRUE(is_filled(reader));
  EXPECT_EQ(reader.info(std::to_string(kSizes.back()))->group, "later");
  EXPECT_EQ(reader.list()->size(), kSizes.size() + 1);
}

TEST_F(Backup, IsWholeUnderEndlessReplacementAndRemoval) {
  config_.memory = plain_pool(2 * kMiB).memory;
  const Client client = reopen();
  const ChangeLog changes;
  for (std::size_t name = 0; name < ChangeLog::kNames; ++name)
    ASSERT_OK(changes.change(client, name));
  const std::jthread writer([&](const std::stop_token& stop) {
    for (std::size_t step = 0; !stop.stop_requested(); ++step) {
      EXPECT_OK(changes.change(client, step * 7 % ChangeLog::kNames));
      if (step % 32 == 0) {
        EXPECT_OK(changes.flush(client));
      }
    }
  });
  for (int round = 0; round < 3; ++round) {
    ChangeLog::Range range{.flushed = changes.flushed()};
    ASSERT_OK(back_up_with([&] {
      const std::uint64_t later = changes.flushed()[0] + 3;
      EXPECT_TRUE(eventually([&] { return changes.flushed()[0] >= later; }));
    }));
    range.begun = changes.begun();
    EXPECT_OK(ChangeLog::verify(TestStore(on(copy_)).attach(), range));
    fs::remove_all(copy_);
  }
}

TEST_F(Backup, GoesOnWhenTheCoordinatorIsKilledOrReplaced) {
  fill(reopen());
  ASSERT_OK(back_up_with([&] { store_->kill_coordinator(); }));
  EXPECT_TRUE(is_filled(TestStore(on(copy_)).attach()));
  fs::remove_all(copy_);

  const CommandResult unserved = run({"backup", copy_, "--timeout", "50ms"});
  EXPECT_EQ(unserved.status, 5);
  EXPECT_THAT(unserved.err, HasSubstr("the coordinator is not running"));
  EXPECT_FALSE(fs::exists(copy_));

  store_->start_coordinator();
  ASSERT_OK(back_up_with([&] {
    store_->kill_coordinator();
    store_->start_coordinator();
  }));
  store_.reset();  // Its coordinator was forked with the backup's lock.
  EXPECT_TRUE(is_filled(TestStore(on(copy_)).attach()));
}

TEST_F(Backup, FailsIfTheStoreIsStoppedMeanwhile) {
  fill(reopen());
  EXPECT_EQ(back_up_with([&] { store_.reset(); }).code(), Code::kNoStore);
  EXPECT_FALSE(fs::exists(copy_));
}

TEST_F(Backup, NamesDamagedBlocksAndLeavesThemInTheOriginal) {
  Client client = reopen();
  for (const std::string name : {"first", "sound", "second"})
    ASSERT_OK(client.put(name, std::string(3 * kMiB, 'x') + "end of " + name));
  client = reopen();
  damage("end of first");
  damage("end of second");

  const auto names_both = AllOf(HasSubstr("first"), HasSubstr("second"), Not(HasSubstr("sound")));
  const CommandResult refused = run({"backup", copy_});
  EXPECT_EQ(refused.status, 7);
  EXPECT_THAT(refused.err, names_both);
  EXPECT_FALSE(fs::exists(copy_));

  const CommandResult partial = run({"backup", copy_, "--skip-damaged"});
  EXPECT_EQ(partial.status, 0);
  EXPECT_THAT(partial.err, names_both);
  EXPECT_LT(disk_use(copy_), 4 * kMiB);
  EXPECT_EQ(TestStore(on(copy_)).attach().list()->size(), 1U);
  EXPECT_EQ(client.list()->size(), 3U);
  store_->skip_final_check();
}

TEST_F(Backup, TakesABlockFromMemoryIfItsRecordIsDamaged) {
  const Client client = reopen();
  ASSERT_OK(client.put("cached", "its payload"));
  ASSERT_OK(client.flush());
  damage("its payload");
  ASSERT_EQ(run({"backup", copy_}).status, 0);
  EXPECT_EQ(TestStore(on(copy_)).attach().get("cached")->text(), "its payload");
  store_->skip_final_check();
}

TEST_F(Backup, ThatIsKilledDoesNotOpenAndHoldsNothing) {
  fill(reopen());
  Child killed([&] { (void)back_up_with([] { ::raise(SIGKILL); }); });
  ASSERT_EQ(killed.wait(), 128 + SIGKILL);
  EXPECT_THAT(refusal(on(copy_)), HasSubstr("has not finished"));
  EXPECT_THAT(run({"backup", copy_}).err, HasSubstr("unfinished backup"));
  EXPECT_TRUE(eventually([&] { return store_->report().workers.empty(); }));
  EXPECT_EQ(run({"backup", path("next")}).status, 0);
}

TEST_F(Backup, ThatGetsASignalRemovesWhatItWrote) {
  fill(reopen());
  store_->kill_coordinator();  // So that it waits.
  RunningCommand waiting = start_spillway({"backup", "--store", config_.store, copy_});
  ASSERT_TRUE(eventually([&] { return fs::exists(copy_ + "/backup.unfinished"); }));
  ::kill(waiting.pid(), SIGTERM);
  EXPECT_EQ(waiting.wait().status, 7);
  EXPECT_FALSE(fs::exists(copy_));

  store_->start_coordinator();
  fs::create_directory(copy_);
  const auto has_begun = [&] { return !spill_files(copy_).empty(); };
  EXPECT_EQ(tools::back_up({.destination = copy_,
                            .attach = {.store = config_.store, .interrupted = has_begun}})
                .code(),
            Code::kInterrupted);
  EXPECT_TRUE(fs::is_empty(copy_));
}

TEST_F(Backup, IsWholeOrRefusedAfterAPowerCutAndWholeOnceItHasEnded) {
  const Client client = reopen();
  for (int i = 0; i < 5; ++i) ASSERT_OK(put_named(client, std::to_string(i), 400'000));
  const VolatileDisk disk(scratch_.path());
  std::vector<fs::path> images;
  const auto take_image = [&] {
    const fs::path image = path("image-" + std::to_string(images.size()));
    disk.image(image, images.size());
    images.push_back(image / "deep" / "copy");
  };
  ASSERT_OK(tools::back_up({.destination = disk.volume() / "deep" / "copy",
                            .attach = {.store = config_.store},
                            .sync = [&](int fd) {
                              take_image();
                              return disk.sync(fd);
                            }}));
  const std::size_t unfinished = images.size();
  for (int i = 0; i < 4; ++i) take_image();

  for (std::size_t index = 0; index < images.size(); ++index) {
    const fs::path& image = images[index];
    if (index < unfinished &&
        (!fs::exists(image) || fs::is_empty(image) || fs::exists(image / "backup.unfinished"))) {
      continue;
    }
    const TestStore restored(on(image));
    for (int i = 0; i < 5; ++i)
      EXPECT_TRUE(has_named(restored.attach(), std::to_string(i), 400'000));
  }
}

TEST_F(Backup, RefusesADestinationThatIsNotEmptyOrIsInsideTheStore) {
  config_.spill_directories = {path("second")};
  reopen();
  fs::create_directory(path("used"));
  std::ofstream(path("used/notes")) << "mine";
  fs::create_directory_symlink(data_directory_, path("link"));
  const std::string second = store_->report().disk.directories.back();
  for (const auto& [destination, reason] :
       std::vector<std::pair<std::string, std::string>>{{path("used"), "is not empty"},
                                                        {path("used/notes"), "is no directory"},
                                                        {data_directory_, "inside the store"},
                                                        {path("link/new/copy"), "inside the store"},
                                                        {second + "/copy", "inside the store"},
                                                        {"", "empty"}}) {
    const CommandResult result = run({"backup", destination});
    EXPECT_EQ(result.status, 2) << destination;
    EXPECT_THAT(result.err, HasSubstr(reason));
  }
  EXPECT_EQ(file_contents(path("used/notes")), "mine");
  EXPECT_EQ(std::distance(fs::directory_iterator(path("used")), {}), 1);
  EXPECT_FALSE(fs::exists(data_directory_ + "/new"));
}

TEST_F(Backup, RefusesAScratchStore) {
  const TestStore scratch(kMiB);
  const CommandResult result = run_spillway({"backup", "--store", scratch.name(), copy_});
  EXPECT_EQ(result.status, 2);
  EXPECT_THAT(result.err, HasSubstr("scratch space"));
  EXPECT_FALSE(fs::exists(copy_));
}

TEST_F(Backup, WithNoRoomSaysSoAndLeavesNothing) {
  with_private_mounts([&] {
    fs::create_directory(copy_);
    mount_tmpfs(copy_, 24 * kMiB);
    const Client client = reopen();
    fill(client);
    std::string filler;
    EXPECT_EQ(back_up_with([&] { filler = fill_volume(copy_); }).code(), Code::kNoSpace);
    fs::remove(filler);
    EXPECT_TRUE(fs::is_empty(copy_));

    ASSERT_OK(put_named(client, "more", 6 * kMiB));
    const CommandResult result = run({"backup", copy_});
    EXPECT_EQ(result.status, 3);
    EXPECT_THAT(result.err, HasSubstr("has 24.0 MiB free"));
    EXPECT_TRUE(fs::is_empty(copy_));
    store_.reset();
  });
}

TEST_F(Backup, HasTheOriginalsModesWhateverTheUmask) {
  const auto modes_in = [](const fs::path& directory) {
    std::set<std::pair<std::string, fs::perms>> modes{{".", fs::status(directory).permissions()}};
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(directory)) {
      const std::string kind = entry.path().filename().string().substr(0, 5);
      modes.emplace(entry.is_directory() ? "/" : kind, entry.status().permissions());
    }
    return modes;
  };
  for (const bool shared : {false, true}) {
    if (shared) config_.share_with = std::to_string(::getegid());
    config_.persist = path(shared ? "shared" : "private");
    ASSERT_OK(put_named(reopen(), "block", 10));
    const std::string copy = config_.persist + "-copy";
    ASSERT_EQ(run_spillway({"backup", "--store", config_.store, copy},
                           {.prepare = [&] { ::umask(shared ? 0077 : 0); }})
                  .status,
              0);
    EXPECT_EQ(modes_in(copy), modes_in(config_.persist));
  }
}

TEST_F(Backup, ByRootIsItsOwnersAndAnOrdinaryUserNeedsPermission) {
  constexpr uid_t kUser = 54321;
  if (!is_permitted([] { return become_user(kUser); })) GTEST_SKIP() << "needs root";
  fill(reopen());
  store_.reset();
  fs::permissions(scratch_.path(), fs::perms::others_exec, fs::perm_options::add);
  ASSERT_EQ(RunningCommand({"chown", "-R", "54321:54321", data_directory_}).wait().status, 0);
  ASSERT_EQ(run_spillway({"backup", "--persist", data_directory_, copy_}).status, 0);
  Child user([&] {
    ASSERT_TRUE(become_user(kUser));
    EXPECT_EQ(tools::back_up({.destination = path("roots"), .persist = data_directory_}).code(),
              Code::kPermissionDenied);
    const TestStore restored(on(copy_));
    EXPECT_FALSE(restored.report().read_only);
    EXPECT_TRUE(is_filled(restored.attach()));
  });
  EXPECT_EQ(user.wait(), 0);
}

TEST_F(Backup, OfAStoppedStoreGoesByItsDirectory) {
  config_.spill_directories = {path("second")};
  fill(reopen());
  EXPECT_EQ(run_spillway({"backup", "--persist", data_directory_, copy_}).status, 4);
  store_.reset();
  fs::rename(path("second"), path("moved"));
  EXPECT_THAT(run_spillway({"backup", "--persist", data_directory_, copy_}).err,
              HasSubstr("--spill-dir"));
  EXPECT_EQ(run_spillway({"backup", "--persist", path("moved"), copy_}).status, 6);
  ASSERT_EQ(
      run_spillway({"backup", "--persist", data_directory_, "--spill-dir", path("moved"), copy_})
          .status,
      0);
  EXPECT_TRUE(is_filled(TestStore(on(copy_)).attach()));
}

}  // namespace
}  // namespace spillway::testing
