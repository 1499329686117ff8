#pragma once

#include "tests/crash/crash_store.hpp"

// Each scenario is run again and again, its victim dying one crash point later each time.
namespace spillway::testing {

inline constexpr std::uint64_t kScenarioPool = 2 * kMiB;

enum class Victim : std::uint8_t { kWorker, kCoordinator };

// A block's size. A worker's death may leave either; otherwise only the second will do.
struct Change {
  std::string name;
  std::int64_t before;
  std::int64_t after;
};

// Crash points count from this call on.
using Arm = std::function<void()>;

struct Scenario {
  const char* name;
  Victim victim;
  void (*script)(const Client&, const Arm&);
  std::vector<Change> changes;
  // A figure that must rise, to show that the script does what its name says.
  std::uint64_t (*proof)(const StoreReport&) = nullptr;
  void (*prepare)(const segment::Segment&) = nullptr;  // Once, before all runs.
};

inline void PrintTo(const Scenario& scenario, std::ostream* out) { *out << scenario.name; }

inline void must_put(const Client& client, const std::string& name, std::uint64_t size,
                     const PutOptions& options = kInMemory) {
  put_sized(client, name, size, options).throw_if_error();
}

inline std::string scenario_label(const ::testing::TestParamInfo<Scenario>& test) {
  const bool worker = test.param.victim == Victim::kWorker;
  return (worker ? "WorkerIn" : "CoordinatorIn") + std::string(test.param.name);
}

class DeathAtEveryPoint : public ::testing::TestWithParam<Scenario> {
 protected:
  struct Fuse {
    std::atomic<int> points_left = -1;  // 0 once it has blown.
    std::atomic<bool> script_done = false;
  };

  void light_fuse() const {
    at_crash_points([fuse = fuse_] {
      if (fuse->points_left <= 0) return;
      if (fuse->points_left-- == 1) die();
    });
  }
  void restart_coordinator() {
    store_.start_coordinator([&] { light_fuse(); });
  }

  // Returns whether the victim got as far as that point.
  bool run_script(int point) {
    const bool in_worker = GetParam().victim == Victim::kWorker;
    fuse_->script_done = false;
    Child worker([&] {
      GetParam().script(store_.attach(), [&] {
        if (in_worker) light_fuse();
        fuse_->points_left = point;
      });
      fuse_->script_done = true;
    });
    if (in_worker) {
      worker.wait();
    } else {
      EXPECT_TRUE(eventually([&] { return fuse_->points_left == 0 || fuse_->script_done; }));
    }
    const bool died = fuse_->points_left.exchange(-1) == 0;
    if (died && !in_worker) restart_coordinator();
    EXPECT_EQ(worker.wait(), died && in_worker ? kKilled : 0);
    return died;
  }

  void expect_changes(bool may_be_undone) const {
    for (const Change& change : GetParam().changes) {
      const std::int64_t size = verified_size(client_, change.name);
      if (!may_be_undone || size != change.before) {
        EXPECT_EQ(size, change.after) << change.name;
      }
    }
  }

  const std::shared_ptr<Fuse> fuse_ = make_across_forks<Fuse>();
  CrashStore store_{kScenarioPool};
  const Client client_ = store_.attach();
};

}  // namespace spillway::testing
