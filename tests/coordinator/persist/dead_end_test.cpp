// A store that cannot go on says so, and what it advises works.
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/segment/segment.hpp"
#include "tests/coordinator/persist/fixture.hpp"
#include "tests/support/tamper.hpp"

namespace spillway::testing {
namespace {

TEST_F(Persistent, ALostFileFailsOnlyTheFirstStopWithNoCoordinator) {
  const Client client = reopen();
  ASSERT_OK(put_named(client, "lost", 100, {.level = Level::kDiskOnly}));
  ASSERT_OK(client.flush());
  store_->kill_coordinator();
  for (const fs::path& file : spill_files(data_directory_)) fs::remove(file);
  ASSERT_OK(put_named(client, "later", 100));

  const CommandResult first = run({"stop"});
  EXPECT_NE(first.status, 0);
  EXPECT_THAT(first.err, HasSubstr("is missing"));
  const CommandResult second = run({"stop"});
  ASSERT_EQ(second.status, 0) << second;
  store_->skip_final_check();
  const Client reopened = reopen();
  EXPECT_TRUE(has_named(reopened, "later", 100));
  EXPECT_EQ(reopened.get("lost").code(), Code::kCorrupt);
}

TEST_F(Persistent, AStopSavesTheStoreIfTheCoordinatorDiesUnderIt) {
  const Client client = reopen();
  ASSERT_TRUE(store_->stop_outside_the_lock(store_->coordinator_pid()));
  ASSERT_TRUE(eventually([&] { return client.report()->coordinator_stopped; }));
  ASSERT_OK(put_named(client, "unsaved", 100));

  const auto kill_it = [&](double /*progress*/) { ::kill(store_->coordinator_pid(), SIGKILL); };
  ASSERT_OK(coordinator::stop_store(config_.store, {.on_flush_progress = kill_it}));
  store_->skip_final_check();
  EXPECT_TRUE(has_named(reopen(), "unsaved", 100));
}

TEST_F(Persistent, DamagedMetadataCostNothingThatWasSaved) {
  const Client client = reopen();
  ASSERT_OK(put_named(client, "saved", 100));
  ASSERT_OK(client.flush());
  store_->kill_coordinator();
  const segment::StoreName name = segment::StoreName::parse(config_.store).value();
  const auto metadata = segment::Segment::open(segment::ShmFile::open(name).value()).value();
  Tamper::set(metadata->pool(Pool::kOnHeap).ledger.storage, 1);

  EXPECT_THAT(run({"stop"}).err, HasSubstr("delete " + name.path() + " and serve again"));
  EXPECT_TRUE(has_named(reboot(), "saved", 100));
}

TEST_F(Persistent, ADetachedCoordinatorLogsWhyItEnded) {
  const CommandResult served =
      run({"serve", "--detach", "--memory", "8m", "--persist", data_directory_, "--spill-limit",
           "1m", "--log-file", path("log")});
  ASSERT_EQ(served.status, 0) << served;
  const std::string label = "coordinator pid ";
  EXPECT_OK(put_named(Client::attach(config_.store).value(), "block", 2 * kMiB));
  ::kill(std::stoi(served.out.substr(served.out.find(label) + label.size())), SIGTERM);
  EXPECT_TRUE(eventually(
      [&] { return file_contents(path("log")).find("stays in memory") != std::string::npos; }));
  EXPECT_EQ(run({"stop", "--erase"}).status, 0);
}

TEST_F(Persistent, WithTooFewThreadsServeNamesTheLimitBeforeItSaysThatItServes) {
  // Root is exempt, and any other user's count includes processes that are not ours.
  const auto user = static_cast<uid_t>(1'000'000 + ::getpid());
  const auto run_with = [&](rlim_t threads, std::vector<std::string> words) {
    words.insert(words.end(), {"--store", config_.store});
    // The leak check at exit needs a thread too.
    return run_spillway(words,
                        {.environment = {{"LSAN_OPTIONS", "detect_leaks=0"}}, .prepare = [&] {
                           const rlimit limit{threads, threads};
                           if (::setrlimit(RLIMIT_NPROC, &limit) != 0 || ::setuid(user) != 0)
                             ::_exit(1);
                         }});
  };
  constexpr rlim_t kPlenty = 100;
  if (::chown(scratch_.path().c_str(), user, user) != 0 ||
      run_with(kPlenty, {"stop", "--help"}).status != 0) {
    GTEST_SKIP() << "needs to run the command as another user";
  }
  const std::string memory = "/dev/shm/spillway." + std::to_string(user) + "." + config_.store;
  for (rlim_t threads = 2; threads < kPlenty; ++threads) {
    const CommandResult served =
        run_with(threads, {"serve", "--detach", "--memory", "1m", "--persist", data_directory_});
    if (served.status == 0) break;
    EXPECT_THAT(served.err, HasSubstr("ulimit -u"));
    EXPECT_FALSE(fs::exists(memory)) << threads;
  }
  EXPECT_EQ(run_with(kPlenty, {"flush", "--timeout", "20"}).status, 0);
  EXPECT_EQ(run_with(kPlenty, {"stop", "--erase"}).status, 0);
}

}  // namespace
}  // namespace spillway::testing
