// A change either comes before a stop's last save, or is refused.
#include <csignal>
#include <thread>

#include "shm/segment/segment.hpp"
#include "tests/coordinator/persist/fixture.hpp"

namespace spillway::testing {
namespace {

class Stopping : public Persistent {
 protected:
  RunningCommand serve(const std::string& flag) const {
    RunningCommand server = start_spillway(
        {"serve", "--store", config_.store, "--memory", "8m", "--persist", data_directory_, flag});
    EXPECT_TRUE(eventually([&] { return !server.out().empty(); }));
    return server;
  }

  // Returns once `stop` is in a last save that waits for `resume_`, and then fails if `broken_`
  // exists. Its first save waits too, so that the last has a block to save.
  RunningCommand stop_in_last_save(const Client& client) {
    fs::create_directory(stalls_);
    EXPECT_OK(put_named(client, "early", 100));
    RunningCommand stop = start_spillway({"stop", "--store", config_.store});
    const auto segment = segment::Segment::open(config_.store).value();
    while (syncing_.wait() && segment->preamble.stop_requested == 0) {
      EXPECT_TRUE(eventually([&] { return segment->control.saving.flushes_asked != 0; }));
      (void)put_named(client, "early", 100);
      resume_.post();
    }
    return stop;
  }
  void let_the_save_go_on() const {
    fs::remove(stalls_);
    resume_.post();
  }
  void SetUp() override {
    config_.spill.sync = [this](int) {
      if (fs::exists(stalls_)) {
        syncing_.post();
        EXPECT_TRUE(resume_.wait());
      }
      errno = EIO;
      return fs::exists(broken_) ? -1 : 0;
    };
  }

  const std::string stalls_ = path("stalls");
  const std::string broken_ = path("broken");
  const Latch syncing_;
  const Latch resume_;
};

TEST_F(Stopping, EveryPutThatSucceededIsKept) {
  for (const bool by_signal : {false, true}) {
    RunningCommand server = serve("--spill-compress");
    const auto name = [&](int i) { return (by_signal ? "signal " : "stop ") + std::to_string(i); };
    std::atomic<int> succeeded = 0;
    std::jthread writer([&, client = Client::attach(config_.store).value()] {
      Status put;
      while ((put = put_named(client, name(succeeded), 100)).ok()) {
        ++succeeded;
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
      EXPECT_EQ(put.code(), Code::kNoStore) << put.message();
    });
    EXPECT_TRUE(eventually([&] { return succeeded > 100; }));
    EXPECT_EQ(by_signal ? ::kill(server.pid(), SIGTERM) : run({"stop"}).status, 0);
    EXPECT_EQ(server.wait().status, 0);
    writer.join();
    EXPECT_EQ(reopen().list({}, name(0).substr(0, 2))->size(), succeeded);
    store_.reset();
  }
}

TEST_F(Stopping, ASignalWithKeepRefusesNothing) {
  RunningCommand server = serve("--keep");
  const Client client = Client::attach(config_.store).value();
  {
    const std::jthread writer([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) ASSERT_OK(put_named(client, "hot", 100));
    });
    EXPECT_TRUE(eventually([&] { return client.contains("hot"); }));
    ::kill(server.pid(), SIGTERM);
    EXPECT_EQ(server.wait().status, 0);
  }
  EXPECT_TRUE(has_named(reopen(), "hot", 100));
}

TEST_F(Stopping, EveryKindOfChangeIsRefusedDuringTheLastSave) {
  Client client = reopen();
  ASSERT_OK(put_named(client, "old", 100, {.group = "g"}));
  Writer writer = client.create("writer", 100).value();
  auto stream = client.create_stream("stream").value();
  const auto bytes = pattern(100, 1);
  RunningCommand stop = stop_in_last_save(client);

  const std::vector<std::string> old{"old"};
  for (const Status& refused :
       {put_named(client, "small", 100), put_named(client, "large", kMiB),
        put_named(client, "disk", 100, {.level = Level::kDiskOnly}), writer.seal(), stream.seal(),
        client.put_many(std::vector<NamedBytes>{{"a", bytes}, {"b", bytes}})[1],
        client.remove("old"), client.remove_many(old)[0], client.remove_group("g").status(),
        client.remove_prefix("o").status(), client.lease_group("g", kForever)}) {
    EXPECT_EQ(refused.code(), Code::kNoStore);
    EXPECT_THAT(refused.message(), HasSubstr("is being stopped"));
  }
  EXPECT_TRUE(has_named(client, "old", 100));

  let_the_save_go_on();
  EXPECT_EQ(stop.wait().status, 0);
  store_->skip_final_check();
  client = reopen();
  EXPECT_EQ(client.list()->size(), 2);
  EXPECT_TRUE(has_named(client, "old", 100));
}

TEST_F(Stopping, IfTheLastSaveFailsTheStoreGoesOn) {
  const Client client = reopen();
  Writer writer = client.create("writer", 100).value();
  RunningCommand stop = stop_in_last_save(client);
  EXPECT_EQ(writer.seal().code(), Code::kNoStore);
  fs::create_directory(broken_);
  let_the_save_go_on();
  const CommandResult stopped = stop.wait();
  EXPECT_NE(stopped.status, 0);
  EXPECT_THAT(stopped.err, HasSubstr("The store goes on"));

  EXPECT_TRUE(client.report()->coordinator_alive);
  EXPECT_OK(writer.seal());
  fs::remove(broken_);
  EXPECT_EQ(reopen().list()->size(), 2);
}

TEST_F(Stopping, IfTheCoordinatorDiesInTheLastSavePutsAreAcceptedAgain) {
  const Client client = reopen();
  {
    const RunningCommand killed_stop = stop_in_last_save(client);
  }
  EXPECT_EQ(put_named(client, "late", 100).code(), Code::kNoStore);
  store_->kill_coordinator();
  fs::remove(stalls_);
  EXPECT_TRUE(eventually([&] { return put_named(client, "late", 100).ok(); }));
  store_->start_coordinator();
  EXPECT_OK(put_named(client, "later", 100));
  EXPECT_EQ(reopen().list()->size(), 3);
}

}  // namespace
}  // namespace spillway::testing
