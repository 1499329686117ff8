#include <sys/prctl.h>

#include <csignal>

#include "shm/coordinator/admin/admin.hpp"
#include "tests/support/fixture.hpp"

namespace spillway::testing {
namespace {

TEST(Views, OutliveTheirClientAndPinUntilTheLastOneGoes) {
  const TestStore store(4 * kMiB);
  std::vector<View> views;
  {
    const Client client = store.attach();
    ASSERT_OK(put_block(client, "kept", kMiB, kInMemory));
    // More than a worker's counter in shared memory can hold.
    for (int i = 0; i < 300; ++i) views.push_back(client.get("kept").value());
  }
  const Client rival = store.attach();
  const auto press = [&] {
    ASSERT_OK(
        (Series{"pressure", 8, kMiB}.put(rival, {.level = Level::kMemoryOnly, .replace = true})));
  };
  for (const std::size_t left : {300, 100, 1}) {
    views.resize(left);
    press();
    EXPECT_TRUE(is_block(views[0].bytes(), "kept", kMiB));
  }

  views.clear();
  EXPECT_EQ(store.report().workers.size(), 1U);
  press();
  EXPECT_FALSE(rival.contains("kept"));
}

TEST(Views, KeepTheirBytesThroughRemovalReplacementAndTheEndOfTheStore) {
  TestStore store(4 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_block(client, "removed", kMiB));
  ASSERT_OK(put_block(client, "replaced", kMiB));
  const View removed = store.attach().get("removed").value();
  const View replaced = store.attach().get("replaced").value();
  ASSERT_OK(client.remove("removed"));
  ASSERT_OK(client.put("replaced", "by this", {.replace = true}));
  ASSERT_OK((Series{"pressure", 8, kMiB}.put(client)));
  EXPECT_TRUE(store.check());

  ASSERT_OK(coordinator::stop_store(store.name()));
  EXPECT_TRUE(fails_with(client.get("replaced"), Code::kNoStore, {"stopped"}));
  store.start_coordinator();
  ASSERT_OK((Series{"successor", 4, kMiB}.put(store.attach())));
  EXPECT_TRUE(is_block(removed.bytes(), "removed", kMiB));
  EXPECT_TRUE(is_block(replaced.bytes(), "replaced", kMiB));
}

TEST(Views, AWriteThroughAnyKindFaultsAndOtherReadersSeeNoChange) {
  StoreConfig config = plain_pool(4 * kMiB);
  config.memory->off_heap = 4 * kMiB;
  const TestStore store(config);
  const Client client = store.attach();
  const auto expect_fault = [&](const std::string& name, const std::function<Result<View>()>& get) {
    Child scribbler([&] {
      (void)std::signal(SIGSEGV, SIG_DFL);  // Not a sanitizer's report, and no core file.
      prctl(PR_SET_DUMPABLE, 0);
      const View view = get().value();
      *const_cast<volatile std::byte*>(&view.bytes().back()) = ~view.bytes().back();
    });
    EXPECT_EQ(scribbler.wait(), 128 + SIGSEGV) << name;
    EXPECT_TRUE(reads_back(client, name, 1000));
  };
  for (const Level level : {Level::kMemoryAndDisk, Level::kOffHeap, Level::kDiskOnly}) {
    const std::string name(traits(level).name);
    expect_fault(name, [&] {
      Writer writer = client.create(name, 1000, {.level = level}).value();
      fill_pattern(writer.bytes(), seed_of(name));
      return writer.seal_to_view();
    });
    expect_fault(name, [&] { return client.get(name); });
  }
}

}  // namespace
}  // namespace spillway::testing
