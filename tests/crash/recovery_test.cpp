#include "shm/store/directory/directory.hpp"
#include "tests/crash/crash_store.hpp"

// Deaths of those who clear up after a death.
namespace spillway::testing {
namespace {

class Recovery : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(put_sized(client_, "a", 100, kInMemory));
    store_.kill_coordinator();
  }

  std::uint64_t progress() const { return store_.segment->control.journal.progress; }

  // A worker dies in the seal that replaces "a", as soon as `now` holds.
  void die_in_seal(const std::function<bool()>& now) const {
    Child victim([&] {
      Writer writer = store_.attach().create("a", 200, {.replace = true}).value();
      fill_pattern(writer.bytes(), 200);
      at_crash_points([&] {
        if (now()) die();
      });
      EXPECT_OK(writer.seal());
    });
    ASSERT_EQ(victim.wait(), kKilled);
  }

  // Each rescuer repeats the step at which the last one died, makes one more, and dies there.
  int kill_rescuers() const {
    const std::uint64_t takeovers = store_.report().counters.lock_takeovers;
    int killed = 0;
    while (store_.report().counters.lock_takeovers == takeovers && killed < 1000) {
      Child rescuer([&] {
        die_at_point(2);
        store_.recover_by_hand();
      });
      killed += rescuer.wait() == kKilled ? 1 : 0;
    }
    return killed;
  }

  void expect_sound_with(std::int64_t size) const {
    store_.recover_by_hand();
    EXPECT_TRUE(store_.check());
    EXPECT_EQ(verified_size(client_, "a"), size);
    EXPECT_TRUE(store_.empties(client_));
  }

  CrashStore store_{kMiB};
  const Client client_ = store_.attach();
};

TEST_F(Recovery, RollsBackThoughKilledAtEachStep) {
  die_in_seal([&] { return progress() == 15; });
  EXPECT_GE(kill_rescuers(), 14);
  expect_sound_with(100);
}

TEST_F(Recovery, FinishesACommitThoughKilledAtEachStep) {
  die_in_seal([&] { return progress() > alloc::Journal::kMaxUndo; });
  EXPECT_GE(kill_rescuers(), 3);
  expect_sound_with(200);
}

TEST_F(Recovery, OfADeadWritersNameSurvivesADeathAtEachPoint) {
  for (int point = 1, status = kKilled; status == kKilled && !HasFailure(); ++point) {
    SCOPED_TRACE(point);
    Child writer([&] {
      const Writer draft = store_.attach().create("b", 100).value();
      die();
    });
    ASSERT_EQ(writer.wait(), kKilled);
    Child successor([&] {
      const Client client = store_.attach();
      die_at_point(point);
      const Result<Writer> draft = client.create("b", 0);
      at_crash_points({});
      EXPECT_OK(draft);
    });
    status = successor.wait();
    ASSERT_TRUE(status == kKilled || (status == 0 && point > 20));
    ASSERT_TRUE(store_.check());
    store_.recover_by_hand();
    ASSERT_EQ(store_.segment->control.blocks.used, segment::kFirstBlockRow);
  }
  expect_sound_with(100);
}

TEST(Directory, LosesNoNameToADeathAtAnyPointOfASplit) {
  int status = kKilled;
  for (int point = 1; status == kKilled && !HasFailure(); ++point) {
    SCOPED_TRACE(point);
    const CrashStore store(kMiB);
    const Client client = store.attach();
    std::vector<std::string> names;  // Of the chain that is cut.
    for (int i = 0; names.size() < 3; ++i) {
      if (store::Name(std::to_string(i)).hash % 16 == (names.empty() ? 0 : 8))
        names.push_back(std::to_string(i));
    }
    for (const std::string& name : names) ASSERT_OK(put_sized(client, name, 0, kInMemory));
    status = Child([&] {
               die_at_point(point);
               EXPECT_OK(put_sized(client, "one more", 0, kInMemory));
             }).wait();
    for (const std::string& name : names) EXPECT_TRUE(client.contains(name));
    ASSERT_TRUE(store.check());
    for (const std::string& name : names) EXPECT_TRUE(client.contains(name));
    EXPECT_TRUE(status == kKilled || store::bucket_shape(*store.segment).count() == 9);
  }
  EXPECT_EQ(status, 0);
}

TEST(Adoption, FinishesAMoveThoughEachSuccessorIsKilled) {
  CrashStore store(2 * kMiB);
  const Client client = store.attach();
  const segment::Move& move = store.segment->control.move;
  place_in_order(*store.segment);
  store.start_coordinator([&] {
    at_crash_points([&] {
      if (move.copied != 0) die();
    });
  });
  ASSERT_OK(put_sized(client, "gap", 256 * kKiB, kInMemory));
  ASSERT_OK(put_sized(client, "a", 1600 * kKiB, kInMemory));
  ASSERT_OK(put_sized(client, "b", 100, kInMemory));
  ASSERT_OK(put_sized(client, "second gap", 128 * kKiB, kInMemory));
  ASSERT_OK(put_sized(client, "c", 8000, kInMemory));
  const View fixed = client.get("c").value();
  ASSERT_OK(client.remove("gap"));
  ASSERT_OK(client.remove("second gap"));
  Child writer([&] { EXPECT_OK(put_sized(client, "new", 340 * kKiB, kInMemory)); });
  ASSERT_TRUE(eventually([&] { return !store.report().coordinator_alive; }));

  int point = 1;
  for (; move.block != alloc::kNil; ++point) {
    try {
      store.start_coordinator([&] { die_at_point(point); });
    } catch (const std::runtime_error&) {
      ASSERT_LT(point, 1000);
    }
    ASSERT_TRUE(store.check()) << point;
  }
  EXPECT_GT(point, 10);
  store.start_coordinator();
  EXPECT_EQ(writer.wait(), 0);
  EXPECT_EQ(verified_size(client, "a"), 1600 * kKiB);
  EXPECT_EQ(verified_size(client, "b"), 100);
}

}  // namespace
}  // namespace spillway::testing
