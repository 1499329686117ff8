#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <string>
#include <vector>

#include "shm/segment/segment.hpp"
#include "tests/iouring/device/faulty_device.hpp"
#include "tests/support/command.hpp"
#include "tests/support/disk_files.hpp"
#include "tests/support/test_store.hpp"

namespace spillway::testing {

namespace fs = std::filesystem;
using coordinator::StoreConfig;
using ::testing::AssertionResult;
using ::testing::HasSubstr;
using Words = std::vector<std::string>;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

inline constexpr PutOptions kInMemory{.level = Level::kMemoryOnly};
inline constexpr PutOptions kOnDisk{.level = Level::kDiskOnly};
// Only for calls that are meant to time out.
inline constexpr Timeout kBrief{150};

AssertionResult says(const std::string& text, const Words& parts);
AssertionResult fails_with(const Status& status, Code code, const Words& parts = {});
template <typename T>
AssertionResult fails_with(const Result<T>& result, Code code, const Words& parts = {}) {
  return fails_with(result.status(), code, parts);
}

// A block's bytes follow from its name, so any process can tell whether they are right.
std::uint64_t seed_of(std::string_view name);
Status put_block(const Client& client, const std::string& name, std::uint64_t size,
                 const PutOptions& options = {});
AssertionResult is_block(std::span<const std::byte> bytes, const std::string& name,
                         std::uint64_t size);
AssertionResult reads_back(const Client& client, const std::string& name, std::uint64_t size);

// Blocks of one size, named by a prefix and a number.
struct Series {
  std::string prefix;
  int count = 0;
  std::uint64_t size = 0;

  std::string operator[](int index) const { return prefix + std::to_string(index); }
  Status put(const Client& client, const PutOptions& options = {}) const;
  AssertionResult read_back(const Client& client) const;
  Status remove(const Client& client) const;
};

// A worker that runs `hold`, and keeps what that returns until it is killed.
template <typename Hold>
Child worker_holding(const TestStore& store, Hold hold) {
  const Latch holding;
  Child worker([&] {
    const Client client = store.attach();
    [[maybe_unused]] const auto held = hold(client);
    holding.post();
    sleep_until_killed();
  });
  EXPECT_TRUE(holding.wait());
  return worker;
}

// Takes the store's lock as the worker attached last, changes the metadata without committing,
// posts `inside`, and stays there.
[[noreturn]] void stay_in_a_transaction(const TestStore& store, const Latch& inside);

[[nodiscard]] bool workers_wait_for(const TestStore& store, const std::string& what, int count = 1);
[[nodiscard]] bool disk_comes_to_rest(const TestStore& store);

std::shared_ptr<segment::Segment> map_segment(const std::string& store);
std::string segment_path(const std::string& store);

// The real `spillway serve`, in the foreground, on a store and a directory of its own.
class Served {
 public:
  explicit Served(Words flags, const CommandOptions& options = {});
  Served(const Served&) = delete;
  Served& operator=(const Served&) = delete;
  ~Served();

  CommandResult run(Words words) const;
  Client attach() const { return Client::attach(name).value(); }

  const std::string name = unique_store_name();
  const ScratchDirectory spill;
  RunningCommand server;
};

// Runs a test on io_uring, where it is allowed, and on threads, behind a device that starts out
// well-behaved.
class BothBackends : public ::testing::TestWithParam<iouring::Backend> {
 public:
  static auto all() {
    return ::testing::Values(iouring::Backend::kUring, iouring::Backend::kThreads);
  }
  static std::string label(const ::testing::TestParamInfo<iouring::Backend>& info) {
    return info.param == iouring::Backend::kUring ? "uring" : "threads";
  }

 protected:
  void SetUp() override;
  StoreConfig config(std::uint64_t pool_size) const;

  SharedFaults faults_;
  ScratchDirectory spill_;
};

// Migrates a copy of the store, as a later release would.
StoreReport report_after_upgrade(const std::string& store);

}  // namespace spillway::testing
