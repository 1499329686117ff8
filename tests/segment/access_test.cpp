#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/coordinator/coordinator.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

constexpr uid_t kOwner = 61'001;
constexpr uid_t kColleague = 61'002;
constexpr uid_t kOutsider = 61'003;
constexpr gid_t kTeam = 61'100;
constexpr const char* kOwnersStore = "61001/default";

// Every setting but the size is left to its default.
StoreConfig default_store() {
  StoreConfig config = plain_pool(2 * kMiB);
  config.store = "default";
  config.spill_directories = {coordinator::kDefaultSpillDirectory};
  return config;
}

StoreConfig team_store() {
  StoreConfig shared = default_store();
  shared.share_with = std::to_string(kTeam);
  return shared;
}

// Runs `body` as root of a machine with an empty /dev/shm and /var/tmp.
void on_a_shared_machine(const std::function<void()>& body) {
  if (!is_permitted([] { return become_user(kOwner); })) GTEST_SKIP() << "needs to change user";
  with_private_mounts([&] {
    mount_tmpfs("/dev/shm", 256 * kMiB);
    mount_tmpfs("/var/tmp", 256 * kMiB);
    umask(0);
    body();
  });
}

Child start_as(uid_t user, const std::function<void()>& body) {
  return Child([&] {
    ASSERT_TRUE(become_user(user, user == kOutsider ? std::vector<gid_t>() : std::vector{kTeam}));
    body();
  });
}

void run_as(uid_t user, const std::function<void()>& body) {
  EXPECT_EQ(start_as(user, body).wait(), 0) << "as uid " << user;
}

Child serve_as(uid_t user, const StoreConfig& config) {
  const Latch serving;
  Child server = start_as(user, [&] {
    const TestStore store(config);
    EXPECT_OK(put_block(store.attach(), "of " + std::to_string(user), kMiB, kOnDisk));
    serving.post();
    sleep_until_killed();
  });
  EXPECT_TRUE(serving.wait());
  return server;
}

void expect_kept_out() {
  const Words refusal{kOwnersStore, "--share-with"};
  EXPECT_TRUE(fails_with(Client::attach(kOwnersStore), Code::kPermissionDenied, refusal));
  EXPECT_TRUE(fails_with(coordinator::check_store(kOwnersStore), Code::kPermissionDenied, refusal));
  EXPECT_TRUE(fails_with(coordinator::stop_store(kOwnersStore), Code::kPermissionDenied, refusal));
  StoreConfig theirs = default_store();
  theirs.store = kOwnersStore;
  EXPECT_TRUE(fails_with(coordinator::Coordinator::start(theirs), Code::kPermissionDenied));
}

// Of the segment and of all below its spill directory.
void expect_no_permission(fs::perms forbidden) {
  std::vector<fs::path> paths{segment_path(kOwnersStore)};
  paths.emplace_back(map_segment(kOwnersStore)->preamble.spill_directories().at(0));
  paths.insert(paths.end(), fs::recursive_directory_iterator(paths.back()), {});
  EXPECT_GE(paths.size(), 6U);
  for (const fs::path& path : paths) {
    EXPECT_EQ(fs::status(path).permissions() & forbidden, fs::perms::none) << path;
  }
}

TEST(Access, TwoUsersWithDefaultSettingsEachHaveAPrivateStore) {
  on_a_shared_machine([] {
    const Child first = serve_as(kOwner, default_store());
    const Child second = serve_as(kColleague, default_store());
    expect_no_permission(fs::perms::group_all | fs::perms::others_all);
    run_as(kColleague, [] {
      expect_kept_out();
      EXPECT_EQ(segment::visible_stores().size(), 1U);
      EXPECT_EQ(Client::attach("default")->list()->at(0).name, "of 61002");
      EXPECT_OK(coordinator::stop_store("default"));
    });
    run_as(kOwner, [] { EXPECT_TRUE(reads_back(*Client::attach("default"), "of 61001", kMiB)); });
  });
}

TEST(Access, AStoreSharedWithAGroupServesItsMembersAndRefusesAnOutsider) {
  on_a_shared_machine([] {
    umask(077);
    const Child server = serve_as(kOwner, team_store());
    const Series colleagues{"colleague's", 4, kMiB};
    run_as(kColleague, [&] {
      const Client client = Client::attach(kOwnersStore).value();
      EXPECT_TRUE(reads_back(client, "of 61001", kMiB));
      EXPECT_OK(colleagues.put(client));
      EXPECT_THAT(coordinator::check_store(kOwnersStore)->problems, ::testing::IsEmpty());
      const Writer unsealed = client.create("unsealed", kMiB).value();
      if (!::testing::Test::HasFailure()) _exit(0);  // Without detaching.
    });
    run_as(kOutsider, expect_kept_out);
    expect_no_permission(fs::perms::others_all);
    run_as(kOwner, [&] {
      const Client client = Client::attach("default").value();
      EXPECT_TRUE(eventually([&] { return client.report()->counters.reaped_workers == 1; }));
      EXPECT_TRUE(colleagues.read_back(client));
    });
  });
}

TEST(Access, WhoeverCannotAttachIsToldTheTrueCause) {
  on_a_shared_machine([] {
    const Child server = serve_as(kOwner, team_store());
    run_as(kColleague, [] {
      EXPECT_TRUE(fails_with(Client::attach("default"), Code::kNoStore, {"--store 61001/default"}));
      EXPECT_TRUE(fails_with(Client::attach("61001/other"), Code::kNoStore, {"have its user"}));
    });
    run_as(kOutsider, [] {
      EXPECT_TRUE(fails_with(Client::attach(kOwnersStore), Code::kPermissionDenied,
                             {"61100", "not in that group"}));
    });
  });
}

TEST(Access, OnlyItsUserOrRootStopsAStoreWhetherItIsServedOrKept) {
  for (const char* data_directory : {"", "/var/tmp/home"}) {
    on_a_shared_machine([&] {
      const auto expect_refusals = [] {
        for (const bool erase : {false, true}) {
          EXPECT_TRUE(fails_with(coordinator::stop_store(kOwnersStore, {.erase = erase}),
                                 Code::kPermissionDenied, {"only they or root"}));
        }
        EXPECT_TRUE(Client::attach(kOwnersStore)->contains("of 61001"));
      };
      StoreConfig config = team_store();
      config.persist = data_directory;
      Child server = serve_as(kOwner, config);
      run_as(kColleague, expect_refusals);
      server.kill();
      run_as(kColleague, expect_refusals);
      EXPECT_OK(coordinator::stop_store(kOwnersStore, {.erase = true}));
      EXPECT_TRUE(fs::is_empty("/dev/shm"));
    });
  }
}

TEST(Access, RootIsToldToLetItsUserSaveAPersistentStoreWhoseCoordinatorIsDead) {
  on_a_shared_machine([] {
    StoreConfig config = team_store();
    config.persist = "/var/tmp/home";
    serve_as(kOwner, config).kill();
    EXPECT_TRUE(fails_with(coordinator::stop_store(kOwnersStore), Code::kPermissionDenied,
                           {"coordinator is dead", "sudo -u '#61001' spillway stop"}));
    run_as(kOwner, [&] {
      EXPECT_OK(coordinator::stop_store(kOwnersStore));
      const TestStore reopened(config);
      EXPECT_TRUE(reopened.attach().contains("of 61001"));
    });
  });
}

TEST(Access, SharingWithAGroupThatIsNotOursIsRefusedAndLeavesNothing) {
  on_a_shared_machine([] {
    run_as(kOutsider, [] {
      EXPECT_TRUE(fails_with(coordinator::Coordinator::start(team_store()), Code::kPermissionDenied,
                             {"--share-with"}));
    });
    EXPECT_TRUE(fs::is_empty("/dev/shm") && fs::is_empty("/var/tmp"));
  });
}

TEST(Access, WhateverAnotherUserPutUnderOurSegmentsNameIsRefusedAndLeftAlone) {
  on_a_shared_machine([] {
    const std::string path = segment_path(kOwnersStore);
    const std::string precious = "/dev/shm/precious";
    run_as(kOwner, [&] { std::ofstream(precious) << "the owner's own"; });
    fs::permissions(precious, fs::perms::owner_all);
    const std::vector<std::function<void()>> plants{
        [&] { std::ofstream{path}; }, [&] { mknod(path.c_str(), S_IFREG | 0600, 0); },
        [&] { mkfifo(path.c_str(), 0666); }, [&] { fs::create_directory(path); },
        [&] { fs::create_symlink(precious, path); }};
    for (const auto& plant : plants) {
      run_as(kOutsider, plant);
      run_as(kOwner, [&] {
        const Words refusal{path, "uid 61003"};
        EXPECT_TRUE(fails_with(coordinator::Coordinator::start(default_store()),
                               Code::kPermissionDenied, refusal));
        EXPECT_TRUE(fails_with(Client::attach("default"), Code::kPermissionDenied, refusal));
        EXPECT_TRUE(
            fails_with(coordinator::stop_store("default"), Code::kPermissionDenied, refusal));
      });
      EXPECT_TRUE(fs::remove(path));
    }
    EXPECT_EQ(file_contents(precious), "the owner's own");
  });
}

TEST(Access, ADirectoryThatAnotherUserPutInPlaceOfOursIsNeitherUsedNorRemoved) {
  on_a_shared_machine([] {
    serve_as(kOwner, default_store()).kill();
    const std::string directory = map_segment(kOwnersStore)->preamble.spill_directories().at(0);
    const std::string precious = "/var/tmp/precious";
    fs::rename(directory, precious);
    const std::vector<std::function<void()>> plants{
        [&] { fs::create_directory(directory); },
        [&] { fs::create_directory_symlink(precious, directory); }};
    for (const auto& plant : plants) {
      fs::remove(directory);
      run_as(kOutsider, plant);
      run_as(kOwner, [&] {
        EXPECT_TRUE(fails_with(coordinator::Coordinator::start(default_store()),
                               Code::kPermissionDenied, {directory}));
      });
    }
    run_as(kOwner, [] { EXPECT_OK(coordinator::stop_store("default")); });
    EXPECT_EQ(spill_files(precious).size(), 1U);
  });
}

TEST(Access, ASegmentThatAnyoneMayWriteIsRefused) {
  const TestStore store(kMiB);
  const std::string path = segment_path(store.name());
  fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
  EXPECT_TRUE(fails_with(Client::attach(store.name()), Code::kPermissionDenied, {path, "602"}));
  fs::permissions(path, fs::perms::others_write, fs::perm_options::remove);
}

}  // namespace
}  // namespace spillway::testing
