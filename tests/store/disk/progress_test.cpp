#include <fcntl.h>
#include <pty.h>

#include <csignal>
#include <thread>

#include "shm/coordinator/admin/admin.hpp"
#include "tests/support/fixture.hpp"

namespace spillway::testing {
namespace {

// A command whose standard error is a terminal.
class Progress : public ::testing::Test {
 protected:
  void SetUp() override {
    int master = -1;
    int terminal = -1;
    ASSERT_EQ(openpty(&master, &terminal, nullptr, nullptr, nullptr), 0);
    master_ = os::Descriptor(master);
    terminal_ = os::Descriptor(terminal);
    fcntl(master, F_SETFL, O_NONBLOCK);
  }

  RunningCommand start(const std::string& command, const TestStore& store) const {
    return start_spillway({command, "--store", store.name()},
                          {.prepare = [this] { dup2(terminal_.get(), STDERR_FILENO); }});
  }

  bool shows(const std::string& text) {
    return eventually([&] {
      for (char byte = 0; read(master_.get(), &byte, 1) == 1;) shown_ += byte;
      return shown_.find(text) != std::string::npos;
    });
  }

  static constexpr const char* kErasedLine = "\r\x1b[K";

 private:
  os::Descriptor master_;
  os::Descriptor terminal_;
  std::string shown_;
};

TEST_F(Progress, OfACheckRisesToTheWholeEvenWithinOneBlock) {
  const TestStore store(kMiB);
  ASSERT_OK(put_block(store.attach(), "large", 20 * kMiB, kOnDisk));
  std::vector<double> told;
  ASSERT_OK(coordinator::check_store(store.name(), kDefaultTimeout, 100,
                                     [&](double done) { told.push_back(done); }));
  ASSERT_GE(told.size(), 5U);
  EXPECT_TRUE(std::ranges::is_sorted(told));
  EXPECT_LT(told.front(), 0.25);
  EXPECT_EQ(told.back(), 1);
}

TEST_F(Progress, OfASlowCheckIsShownAndThenErased) {
  const TestStore store(kMiB);
  ASSERT_OK((Series{"row", 10, kKiB}.put(store.attach(), kOnDisk)));
  const Latch inside;
  Child in_the_way([&] {
    const Client client = store.attach();
    stay_in_a_transaction(store, inside);
  });
  ASSERT_TRUE(inside.wait());
  RunningCommand check = start("check", store);
  const auto metadata = map_segment(store.name());
  ASSERT_TRUE(eventually([&] { return metadata->file.is_locked(segment::kCheckerSlot); }));
  std::this_thread::sleep_for(std::chrono::milliseconds(250));  // Brief work shows nothing.
  in_the_way.kill();
  EXPECT_TRUE(shows("\rChecking the disk copies: "));
  EXPECT_TRUE(shows(kErasedLine));
  EXPECT_TRUE(says(check.wait().out, {"ok: checked 10 blocks"}));
}

TEST_F(Progress, OfASlowFlushIsShownAndThenErased) {
  const ScratchDirectory data_directory;
  StoreConfig config = plain_pool(kMiB);
  config.persist = data_directory.path();
  const TestStore store(config);
  ASSERT_TRUE(store.stop_outside_the_lock(store.coordinator_pid()));
  RunningCommand flush = start("flush", store);
  EXPECT_TRUE(shows("\rFlushing: "));
  ASSERT_EQ(kill(store.coordinator_pid(), SIGCONT), 0);
  EXPECT_TRUE(shows(kErasedLine));
  EXPECT_EQ(flush.wait().status, 0);
}

}  // namespace
}  // namespace spillway::testing
