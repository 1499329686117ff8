// The segment's file is deleted under a running store, as logind does at logout.
#include <csignal>

#include "shm/segment/segment.hpp"
#include "tests/coordinator/persist/fixture.hpp"

namespace spillway::testing {
namespace {

class DeletedSegment : public Persistent {
 protected:
  RunningCommand serve(std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {"serve", "--store", config_.store, "--memory", "8m"});
    RunningCommand server = start_spillway(flags);
    EXPECT_TRUE(eventually([&] { return !server.out().empty(); }));
    return server;
  }
  Client attach() const { return Client::attach(config_.store).value(); }
  void delete_under(const RunningCommand& server) const {
    ASSERT_TRUE(remove_segment(config_.store));
    ASSERT_TRUE(eventually([&] { return server.err().find("was deleted") != std::string::npos; }));
  }
};

TEST_F(DeletedSegment, WorkersGoOnAndAfterTheLastTheStoreIsSaved) {
  RunningCommand server = serve({"--persist", data_directory_, "--keep"});
  {
    const Client client = attach();
    delete_under(server);
    ASSERT_OK(put_named(client, "on disk", 100, {.level = Level::kDiskOnly}));
    const Latch writing;
    Child forked([&] {
      ASSERT_OK(put_named(client, "from a child", 100));
      const Writer unsealed = client.create("unsealed", 100).value();
      writing.post();
      sleep_until_killed();
    });
    ASSERT_TRUE(writing.wait());
    forked.kill();
    EXPECT_TRUE(eventually([&] { return client.report()->counters.reaped_workers == 1; }));
    ASSERT_OK(put_named(client, "last", 100));
  }
  EXPECT_EQ(server.wait().status, 0);
  const Client client = reopen();
  for (const char* name : {"on disk", "from a child", "last"})
    EXPECT_TRUE(has_named(client, name, 100));
}

TEST_F(DeletedSegment, CommandsNameTheCoordinatorAndASignalSavesTheStore) {
  RunningCommand server = serve({"--persist", data_directory_, "--keep"});
  const Client client = attach();
  delete_under(server);
  const auto names_it = HasSubstr("`kill " + std::to_string(server.pid()) + "`");
  for (const char* command : {"status", "stop", "ls", "flush"}) {
    const CommandResult result = run({command});
    EXPECT_EQ(result.status, 6);
    EXPECT_THAT(result.err, names_it) << command;
  }
  EXPECT_THAT(run_spillway({"stores"}).err, names_it);
  EXPECT_THAT(run_spillway({"status", "--store", unique_store_name()}).err,
              ::testing::Not(names_it));
  const CommandResult refused = run({"serve", "--memory", "8m", "--persist", data_directory_});
  EXPECT_EQ(refused.status, 4);
  EXPECT_THAT(refused.err, names_it);

  ASSERT_OK(put_named(client, "block", 100));
  ::kill(server.pid(), SIGTERM);
  EXPECT_EQ(server.wait().status, 0);
  EXPECT_EQ(put_named(client, "lost", 100).code(), Code::kNoStore);  // In spite of --keep.
  EXPECT_TRUE(has_named(reopen(), "block", 100));
}

TEST_F(DeletedSegment, TheCoordinatorStaysUntilItCanSave) {
  const std::string broken = path("broken");
  config_.spill.sync = [&](int) {
    errno = EIO;
    return fs::exists(broken) ? -1 : 0;
  };
  std::optional<Client> client = reopen();
  store_->skip_final_check();
  const auto segment = segment::Segment::open(config_.store).value();
  fs::create_directory(broken);
  ASSERT_OK(put_named(*client, "block", 100));
  ASSERT_TRUE(remove_segment(config_.store));
  client.reset();
  ASSERT_TRUE(eventually([&] { return segment->control.saving.flushes_failed != 0; }));
  fs::remove(broken);
  ASSERT_TRUE(eventually([&] { return segment->stopped(); }));
  EXPECT_TRUE(has_named(reopen(), "block", 100));
}

TEST_F(DeletedSegment, AScratchStoreGoesWithItsFilesAndSparesItsNamesake) {
  RunningCommand server = serve({"--spill-dir", path("spill")});
  std::optional<Client> client = attach();
  ASSERT_OK(put_named(*client, "old", 100, {.level = Level::kDiskOnly}));
  delete_under(server);
  const RunningCommand namesake = serve({"--spill-dir", path("spill")});
  EXPECT_THAT(namesake.err(), HasSubstr("pid " + std::to_string(server.pid())));
  EXPECT_TRUE(has_named(*client, "old", 100));

  client.reset();
  EXPECT_EQ(server.wait().status, 0);
  EXPECT_EQ(run({"stop"}).status, 0);
  EXPECT_TRUE(fs::is_empty(path("spill")));
}

}  // namespace
}  // namespace spillway::testing
