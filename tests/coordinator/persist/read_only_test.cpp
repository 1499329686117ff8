#include <sys/mount.h>

#include <map>

#include "shm/client/read/take.hpp"
#include "tests/coordinator/persist/fixture.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

class ReadOnly : public Persistent {
 protected:
  static constexpr int kBlocks = 24;  // More than the pool holds.
  static constexpr std::uint64_t kSize = 500'000;

  static std::string name(int index) { return "saved-" + std::to_string(index); }
  static void fill(const Client& client) {
    for (int i = 0; i < kBlocks; ++i)
      ASSERT_OK(put_named(client, name(i), kSize, {.group = i == 0 ? "group" : ""}));
    ASSERT_OK(client.flush());
  }
  static AssertionResult is_filled(const Client& client) {
    for (int i = 0; i < kBlocks; ++i) {
      if (auto has = has_named(client, name(i), kSize); !has) return has;
    }
    return ::testing::AssertionSuccess();
  }
  static AssertionResult is_refused(const Status& status) {
    if (status.code() == Code::kIo && status.message().find("read-only") != std::string::npos)
      return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "it gave: " << status.message();
  }
  // Every file of the test, with a hash of its bytes.
  std::map<fs::path, std::size_t> contents() const {
    std::map<fs::path, std::size_t> files;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(scratch_.path())) {
      files[entry] =
          entry.is_regular_file() ? std::hash<std::string>()(file_contents(entry.path())) : 0;
    }
    return files;
  }

  // Runs `prepare`, stops its store, and runs `body` with `config_.persist` mounted read-only.
  // Nothing may change, on that mount or beside it.
  void after(const std::function<void(const Client&)>& prepare, const std::function<void()>& body) {
    with_private_mounts([&] {
      prepare(reopen());
      store_.reset();
      const auto before = contents();
      const char* where = config_.persist.c_str();
      ASSERT_EQ(::mount(where, where, nullptr, MS_BIND, nullptr), 0);
      ASSERT_EQ(::mount(nullptr, where, nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY, nullptr), 0);
      body();
      store_.reset();
      EXPECT_EQ(contents(), before);
    });
  }
};

TEST_F(ReadOnly, AStoppedStoreServesGetsAndSaysSoAndStops) {
  after(fill, [&] {
    const CommandResult served = run({"serve", "--memory", "8m", "--persist", data_directory_,
                                      "--detach", "--exit-with", std::to_string(::getpid())});
    ASSERT_EQ(served.status, 0) << served;
    EXPECT_THAT(served.err, HasSubstr("so the store is read-only"));
    const Client client = Client::attach({.store = config_.store}).value();
    EXPECT_TRUE(is_filled(client));
    EXPECT_OK(client.flush());
    EXPECT_THAT(run({"status"}).out, HasSubstr(data_directory_ + "; read-only"));
    EXPECT_GE(client.report()->disk.used_bytes, kBlocks * kSize);
    EXPECT_EQ(run({"check"}).status, 0);
    EXPECT_THAT(run({"stop", "--erase"}).err, HasSubstr("read-only"));
    EXPECT_EQ(run({"stop"}).status, 0);
  });
}

TEST_F(ReadOnly, RefusesEveryChangeToWhatIsSaved) {
  after(fill, [&] {
    const Client client = reopen();
    const PutOptions in_memory{.level = Level::kMemoryOnly, .replace = true};
    const std::vector<std::byte> bytes = pattern(10, 1);
    const std::vector<std::string> names{name(1), name(2)};
    const std::vector<NamedBytes> batch{{names[0], bytes}, {names[1], bytes}};
    ASSERT_OK(client.put("saved-not", "x", {.level = Level::kMemoryOnly, .group = "group"}));

    EXPECT_TRUE(is_refused(put_named(client, "new", 10)));
    EXPECT_TRUE(is_refused(put_named(client, "new", kSize)));
    EXPECT_TRUE(is_refused(client.create_stream("new").status()));
    EXPECT_TRUE(is_refused(client.put(name(1), "x", in_memory)));
    EXPECT_TRUE(is_refused(client.put(name(1), "x", {.owned = true, .replace = true})));
    EXPECT_TRUE(is_refused(client.put_many(batch, in_memory).back()));
    EXPECT_TRUE(is_refused(client.remove(name(1))));
    EXPECT_TRUE(is_refused(client.remove_many(names).back()));
    EXPECT_TRUE(is_refused(client.remove_group("group").status()));
    EXPECT_TRUE(is_refused(client.remove_prefix("saved").status()));
    EXPECT_TRUE(is_refused(client.lease_group("group", Timeout(1))));
    EXPECT_TRUE(is_refused(detail::take(client, name(1), {}, [](const View&) {})));

    EXPECT_TRUE(is_filled(client));
    EXPECT_EQ(client.remove("absent").code(), Code::kNotFound);
  });
}

TEST_F(ReadOnly, TakesBlocksThatAreNotToLastWhileThePoolHasRoom) {
  after(fill, [&] {
    const Client client = reopen();
    const PutOptions in_memory{.level = Level::kMemoryOnly, .group = "new"};
    for (const char* block : {"a", "a", "b", "c"})
      ASSERT_OK(put_named(client, block, 10, in_memory));
    EXPECT_OK(client.lease_group("new", std::chrono::hours(1)));
    EXPECT_OK(client.remove("a"));
    EXPECT_EQ(client.remove_prefix("b").value(), 1U);
    EXPECT_EQ(client.remove_group("new").value(), 1U);

    int owned = 0;
    Status put;
    while ((put = put_named(client, std::to_string(owned), kMiB, {.owned = true}))) ++owned;
    EXPECT_THAT(put.message(), HasSubstr("Read-only"));
    EXPECT_EQ(owned, 8);
    EXPECT_THAT(put_named(client, "small", 10, {.owned = true}).message(), HasSubstr("Read-only"));
    for (int i = 0; i < owned; ++i) EXPECT_TRUE(has_named(client, std::to_string(i), kMiB));
    EXPECT_TRUE(is_filled(client));
  });
}

TEST_F(ReadOnly, LeavesAloneWhatACrashLeftThoughItsOtherDirectoryIsWritable) {
  config_.spill_directories = {path("second")};
  const auto crash = [&](const Client& client) {
    fill(client);
    for (int i = 0; i < 4; ++i)
      ASSERT_OK(put_named(client, "extra" + std::to_string(i), 17 * kMiB, {.owned = true}));
    store_->lose_memory();
    fs::resize_file(data_directory_ + "/catalog.1", 100);  // Opening would rewrite it.
  };
  after(crash, [&] {
    config_.spill_directories.push_back(path("third"));
    EXPECT_TRUE(is_filled(reopen()));
    EXPECT_THAT(store_->report().persistence.damage, HasSubstr("is read as it is"));
  });
}

TEST_F(ReadOnly, BlocksExpireAndNoneIsEvictedFromDisk) {
  config_.spill_directories = {path("second")};
  const auto prepare = [](const Client& client) {
    fill(client);
    ASSERT_OK(put_named(client, "brief", 17 * kMiB, {.ttl = std::chrono::seconds(2)}));
  };
  after(prepare, [&] {
    config_.evict_when_full = true;
    config_.spill.limit = kMiB;
    const Client client = reopen();
    EXPECT_TRUE(eventually([&] { return store_->report().blocks == kBlocks; }));
    EXPECT_TRUE(is_filled(client));
    EXPECT_EQ(store_->report().persistence.unsaved_ms, 0U);
  });
}

TEST_F(ReadOnly, IsAdoptedOrStoppedAfterAKillOfItsCoordinator) {
  after(fill, [&] {
    const Client client = reopen();
    store_->kill_coordinator();
    store_->start_coordinator();
    EXPECT_TRUE(is_filled(client));
    EXPECT_TRUE(is_refused(client.remove(name(1))));
    store_->kill_coordinator();
    EXPECT_EQ(run({"stop"}).status, 0);
    store_->skip_final_check();
  });
}

TEST_F(ReadOnly, ABackupOpensTwiceAtOnceAndCanBeBackedUp) {
  const auto back_up = [&](const Client& client) {
    fill(client);
    config_.persist = path("copy");
    ASSERT_EQ(run({"backup", config_.persist}).status, 0);
  };
  after(back_up, [&] {
    StoreConfig other = config_;
    other.store.clear();
    const TestStore second(other);
    EXPECT_TRUE(is_filled(reopen()));
    EXPECT_TRUE(is_filled(second.attach()));
    const ScratchDirectory elsewhere;
    ASSERT_EQ(run({"backup", elsewhere.path()}).status, 0);
    other.persist = elsewhere.path();
    EXPECT_TRUE(is_filled(TestStore(other).attach()));
  });
}

TEST_F(ReadOnly, AndAWriterThroughAnotherMountKeepEachOtherOut) {
  with_private_mounts([&] {
    config_.spill_directories = {path("second")};
    fill(reopen());
    StoreConfig reading = plain_pool(8 * kMiB);
    reading.persist = path("view");
    const char* view = reading.persist.c_str();
    fs::create_directory(view);
    ASSERT_EQ(::mount(data_directory_.c_str(), view, nullptr, MS_BIND, nullptr), 0);
    ASSERT_EQ(::mount(nullptr, view, nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY, nullptr), 0);
    EXPECT_THAT(refusal(reading), HasSubstr("in use"));
    store_.reset();

    TestStore reader(reading);
    EXPECT_TRUE(is_filled(reader.attach()));
    EXPECT_THAT(refusal(config_), HasSubstr("in use"));
    reader.kill_coordinator();
    reopen();
    store_.reset();
    EXPECT_THAT([&] { reader.start_coordinator(); },
                ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("has changed since")));
  });
}

TEST_F(ReadOnly, SoIsADirectoryThatOnlyWeCannotWrite) {
  constexpr uid_t kUser = 54321;
  fill(reopen());
  store_.reset();
  ASSERT_EQ(RunningCommand({"chmod", "-R", "a+rX,a-w", scratch_.path()}).wait().status, 0);
  Child reader([&] {
    ASSERT_TRUE(::geteuid() != 0 || become_user(kUser));
    const TestStore store(config_);
    EXPECT_TRUE(store.report().read_only);
    EXPECT_TRUE(is_filled(store.attach()));
  });
  EXPECT_EQ(reader.wait(), 0);
  ASSERT_EQ(RunningCommand({"chmod", "-R", "u+w", scratch_.path()}).wait().status, 0);
  EXPECT_OK(reopen().remove(name(0)));
}

}  // namespace
}  // namespace spillway::testing
