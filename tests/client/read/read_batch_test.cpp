#include <sys/resource.h>
#include <sys/syscall.h>

#include <csignal>
#include <random>

#include "iouring/spill_store.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/disk/disk_copies.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/read_faults.hpp"
#include "tests/support/sandbox.hpp"

namespace spillway::testing {
namespace {

// A store with --spill-mode direct, in which every block is only on disk.
class DirectBatches : public ::testing::Test {
 protected:
  static constexpr std::uint64_t kPool = 64 * kMiB;

  void SetUp() override {
    const ScratchDirectory probed;
    if (const Status can = iouring::probe_direct_io(probed.path()); !can)
      GTEST_SKIP() << can.message();
    if (!is_permitted([] { return iouring::DirectReads::make(kMiB) != nullptr; }))
      GTEST_SKIP() << "needs AIO";
    StoreConfig config = plain_pool(kPool);
    config.spill.mode = iouring::SpillMode::kDirect;
    store_.emplace(config);
    client_.emplace(store_->attach());
  }

  void add(int count, std::uint64_t size, const PutOptions& options = {}) {
    for (int i = 0; i < count; ++i) {
      const std::string& name = names_.emplace_back(std::to_string(sizes_.size()));
      ASSERT_OK(put_block(*client_, name, sizes_.emplace_back(size), options));
    }
  }
  void add_every_size() {
    add(3000, 3000);
    for (const std::uint64_t size : {0UL, 1UL, 70'000UL, kMiB, kMiB + 1, 17 * kMiB + 5})
      add(2, size);
    empty_pool();
  }
  void empty_pool() const { ASSERT_OK(client_->create("pressure", kPool, kInMemory)); }
  void shuffle() { std::ranges::shuffle(names_, std::mt19937(1)); }

  AssertionResult reads_all(const Client& client, bool promote) const {
    const auto views = client.get_many(names_, {.promote = promote});
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (!views[i]) return ::testing::AssertionFailure() << views[i].message();
      AssertionResult right = is_block(views[i]->bytes(), names_[i], sizes_[std::stoul(names_[i])]);
      if (!right) return right;
    }
    return ::testing::AssertionSuccess();
  }

  const ReadFaults faults_;
  std::optional<TestStore> store_;
  std::optional<Client> client_;
  Words names_;
  std::vector<std::uint64_t> sizes_;
};

TEST_F(DirectBatches, ReadNoBlockAloneInAnyOrder) {
  add_every_size();
  for (int round = 0; round < 2; ++round, shuffle()) {
    for (const bool promote : {false, true}) EXPECT_TRUE(reads_all(*client_, promote));
    empty_pool();
    ASSERT_EQ(client_->prefetch(names_).value(), names_.size());
    ASSERT_TRUE(eventually([&] { return store_->report().on_heap.in_flight == 0; }));
    EXPECT_TRUE(reads_all(*client_, false));
    empty_pool();
  }
  EXPECT_EQ(faults_->reads, 0);
  EXPECT_EQ(store_->report().disk.restored_blocks, 6 * names_.size());
}

TEST_F(DirectBatches, DoWithoutWhatTheKernelRefuses) {
  add_every_size();
  for (const int call : {SYS_io_setup, SYS_io_submit, SYS_io_getevents}) {
    faults_->reads = 0;
    Child worker([&] {
      ASSERT_TRUE(refuse_system_call(call, EPERM));
      EXPECT_TRUE(reads_all(store_->attach(), false));
    });
    EXPECT_EQ(worker.wait(), 0);
    EXPECT_GT(faults_->reads, 0);
  }
}

TEST_F(DirectBatches, WorkInAChildOfAProcessThatHasUsedThem) {
  add(100, 3000);
  empty_pool();
  ASSERT_TRUE(reads_all(*client_, false));
  EXPECT_EQ(Child([&] { EXPECT_TRUE(reads_all(*client_, false)); }).wait(), 0);
  EXPECT_EQ(faults_->reads, 0);
}

TEST_F(DirectBatches, NeedFewDescriptorsForManyFiles) {
  add(100, kMiB + 1, kOnDisk);
  Child worker([&] {
    const rlimit limit{64, 64};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    EXPECT_TRUE(reads_all(store_->attach(), false));
  });
  EXPECT_EQ(worker.wait(), 0);
  EXPECT_EQ(faults_->reads, 0);
}

TEST_F(DirectBatches, FailOnlyTheBlocksThatAreDamagedOrCutOff) {
  add(50, 3000);
  empty_pool();
  const auto segment = map_segment(store_->name());
  const auto copy_of = [&](const std::string& name) {
    return *store::location_of(*segment, store::find_visible(*segment, store::Name(name)).id);
  };
  const auto path_of = [&](const std::string& name) {
    return (*store::open_file(*segment, copy_of(name).file, false, {}))->path;
  };
  const std::string last =
      std::ranges::max(names_, {}, [&](const std::string& name) { return copy_of(name).offset; });
  flip_byte(path_of("7"), copy_of("7").offset + 1000);
  fs::resize_file(path_of(last), copy_of(last).offset + 1000);

  const auto views = client_->get_many(names_);
  for (std::size_t i = 0; i < names_.size(); ++i) {
    EXPECT_TRUE(names_[i] == "7" || names_[i] == last
                    ? fails_with(views[i], Code::kCorrupt)
                    : is_block(views[i]->bytes(), names_[i], 3000));
  }
}

TEST_F(DirectBatches, LeaveNothingTakenWhenTheirReaderIsKilled) {
  add_every_size();
  for (const bool prefetch : {false, true}) {
    faults_->stalled = 0;
    faults_->to_stall = 1;
    Child worker([&] {
      const Client client = store_->attach();
      EXPECT_TRUE(prefetch ? client.prefetch(names_).ok() : client.get_many(names_)[0].ok());
      sleep_until_killed();
    });
    ASSERT_TRUE(eventually([&] { return faults_->stalled == 1; }));
    worker.kill();
    if (prefetch) store_->kill_coordinator();
    EXPECT_TRUE(reads_all(*client_, true));
    EXPECT_EQ(store_->report().on_heap.in_flight, 0U);
    if (prefetch) store_->start_coordinator();
    ASSERT_TRUE(eventually([&] { return store_->report().workers.size() == 1; }));
    empty_pool();
  }
}

TEST(PrivateCopiesOfABatch, AreAlignedAndReadOnlyAndOutliveTheirNeighbours) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const Series rows{"row", 300, 1001};
  ASSERT_OK(rows.put(client));
  ASSERT_OK(client.create("pressure", kMiB, kInMemory));
  Words names;
  for (int i = 0; i < rows.count; ++i) names.push_back(rows[i]);
  const auto private_bytes = [&] { return store.report().workers.at(0).private_bytes; };

  auto views = client.get_many(names, {.promote = false});
  EXPECT_EQ(private_bytes(), 300 * kKiB);
  for (const Result<View>& view : views)
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(view->bytes().data()) % 64, 0U);
  for (const int i : {0, 299}) {
    Child writer([&] {
      (void)std::signal(SIGSEGV, [](int) { _exit(7); });
      *const_cast<volatile std::byte*>(views[i]->bytes().data()) = {};
    });
    EXPECT_EQ(writer.wait(), 7);
  }
  View kept = std::move(*views[100]);
  views.clear();
  EXPECT_TRUE(is_block(kept.bytes(), rows[100], rows.size));
  EXPECT_EQ(private_bytes(), 64 * kKiB);
  kept = View();
  EXPECT_EQ(private_bytes(), 0U);
}

}  // namespace
}  // namespace spillway::testing
