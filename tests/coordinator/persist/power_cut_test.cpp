#include <fstream>
#include <mutex>
#include <thread>

#include "tests/coordinator/persist/fixture.hpp"
#include "tests/support/change_log.hpp"
#include "tests/support/volatile_disk.hpp"

namespace spillway::testing {
namespace {

// Takes an image of the disk before each sync, which is when the most is unsynced.
class PowerCuts : public Persistent {
 protected:
  PowerCuts() {
    config_.memory = plain_pool(kMiB).memory;
    config_.persist = disk_.volume() / "deep" / "home";
    config_.spill_directories = {disk_.volume() / "second"};
    config_.spill.sync = [this](int fd) {
      const std::lock_guard one_at_a_time(mutex_);
      take_image();
      return forgets_ && forgets_(fd) ? 0 : disk_.sync(fd);
    };
    fs::create_directory(path("cuts"));
  }

  void take_image() const {
    const auto number = std::distance(fs::directory_iterator(path("cuts")), {});
    const fs::path cut = fs::path(path("cuts")) / std::to_string(number);
    ChangeLog::Range range{.flushed = changes_.flushed()};
    disk_.image(cut, static_cast<std::uint64_t>(number));
    range.begun = changes_.begun();
    std::ofstream(cut / "range").write(reinterpret_cast<const char*>(&range), sizeof range);
  }

  void work(const Client& client, int rounds) const {
    std::mt19937_64 random(static_cast<std::uint64_t>(rounds));
    const std::jthread replacer([&](const std::stop_token& stop) {
      for (int i = 0; i < 2000 && !stop.stop_requested(); ++i)
        EXPECT_OK(changes_.change(client, 0));
    });
    for (int round = 0; round < rounds; ++round) {
      for (int i = 0; i < 25; ++i)
        ASSERT_OK(changes_.change(client, 1 + random() % (ChangeLog::kNames - 1)));
      ASSERT_OK(changes_.flush(client));
    }
  }

  // Opens each image, and returns the first complaint.
  Status verify_images(int at_least) {
    store_->lose_memory();
    store_.reset();
    take_image();
    int verified = 0;
    for (const fs::directory_entry& cut : fs::directory_iterator(path("cuts"))) {
      ChangeLog::Range range;
      if (!std::ifstream(cut.path() / "range").read(reinterpret_cast<char*>(&range), sizeof range))
        continue;
      StoreConfig config = plain_pool(4 * kMiB);
      config.persist = cut.path() / "deep" / "home";
      config.spill_directories = {cut.path() / "second"};
      config.spill.sync = [](int) { return 0; };
      TestStore reopened(config);
      const auto found = ChangeLog::verify(reopened.attach(), range);
      reopened.lose_memory();
      if (!found) return {found.code(), cut.path().filename().string() + ": " + found.message()};
      ++verified;
    }
    EXPECT_GE(verified, at_least);
    return {};
  }

  const ChangeLog changes_;
  const VolatileDisk disk_{scratch_.path()};
  std::mutex mutex_;
  std::function<bool(int)> forgets_;
};

TEST_F(PowerCuts, AtEverySyncLeaveAllThatWasFlushedAndNothingTorn) {
  const Client client = reopen();
  work(client, 3);
  store_->kill_coordinator();
  fs::remove(fs::path(config_.persist) / "catalog.1");  // So that it is rewritten, too.
  store_->start_coordinator();
  work(client, 3);
  EXPECT_OK(verify_images(30));
}

TEST_F(PowerCuts, ShowWhenPayloadsAreNotSynced) {
  forgets_ = [](int fd) {
    const fs::path file = fs::read_symlink("/proc/self/fd/" + std::to_string(fd));
    return file.filename().string().starts_with("spill_");
  };
  work(reopen(), 4);
  EXPECT_EQ(verify_images(0).code(), Code::kCorrupt);
}

}  // namespace
}  // namespace spillway::testing
