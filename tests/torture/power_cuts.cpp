#include "tests/torture/power_cuts.hpp"

#include <fmt/format.h>

#include <mutex>
#include <numeric>
#include <thread>

#include "shm/coordinator/admin/admin.hpp"
#include "tests/support/change_log.hpp"
#include "tests/support/loop_volume.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/support/test_store.hpp"
#include "tests/support/volatile_disk.hpp"
#include "tests/torture/random.hpp"
#include "tools/backup/backup.hpp"

namespace spillway::torture {
namespace {

using testing::ChangeLog;

constexpr std::size_t kWriters = 3;

class Writers {
 public:
  // With `tolerant`, a change or a flush may fail, and then promises nothing.
  Writers(const testing::TestStore& store, const ChangeLog& changes, Random& random,
          Timeout hang_timeout, bool tolerant)
      : store_(store),
        changes_(changes),
        random_(random),
        hang_timeout_(hang_timeout),
        tolerant_(tolerant) {
    for (std::size_t writer = 0; writer < kWriters; ++writer) restart(writer);
  }

  void restart_one() { restart(random_.below(kWriters)); }
  void kill_all() {
    for (std::size_t writer = 0; writer < kWriters; ++writer) kill(writer);
  }

 private:
  void kill(std::size_t writer) {
    std::optional<testing::Child>& child = children_[writer];
    if (child && child->kill() != 128 + SIGKILL) throw std::runtime_error("a writer failed");
  }
  void restart(std::size_t writer) {
    kill(writer);
    children_[writer].emplace([this, writer, seed = random_.next()] { write(writer, seed); });
  }

  // The first has so few names that it replaces each faster than the disk can write it.
  [[noreturn]] void write(std::size_t writer, std::uint64_t seed) const {
    const Client client = store_.attach({.timeout = hang_timeout_});
    const std::size_t names = writer == 0 ? 2 : ChangeLog::kNames / kWriters;
    const auto check = [&](const Status& status) {
      if (!tolerant_ || status.code() == Code::kTimedOut) status.throw_if_error();
    };
    for (Random random(seed);;) {
      check(changes_.change(client, writer + kWriters * random.below(names)));
      if (random.one_in(writer == 0 ? 500 : 10)) check(changes_.flush(client));
    }
  }

  const testing::TestStore& store_;
  const ChangeLog& changes_;
  Random& random_;
  const Timeout hang_timeout_;
  const bool tolerant_;
  std::array<std::optional<testing::Child>, kWriters> children_;
};

// Lets the writers work for a moment, and says whether to go on.
bool goes_on(Random& random, std::uint64_t mean_steps) {
  std::this_thread::sleep_for(std::chrono::microseconds(random.below(100'000)));
  return !random.one_in(mean_steps);
}

void verify_reopened(const testing::TestStore& store, const ChangeLog& changes) {
  changes.go_on_from(
      ChangeLog::verify(store.attach(), {changes.flushed(), changes.begun()}).value());
  if (const auto sound = store.check(); !sound) throw std::runtime_error(sound.message());
}

std::uint64_t changes_kept(const ChangeLog& changes) {
  const ChangeLog::Numbers kept = changes.flushed();
  return std::accumulate(kept.begin(), kept.end(), std::uint64_t{0});
}

// Made while the writers work. It must have each name as of the last flush before it, or later.
void verify_a_backup(const testing::TestStore& store, const ChangeLog& changes,
                     Timeout hang_timeout) {
  const testing::ScratchDirectory scratch;
  coordinator::StoreConfig config = testing::plain_pool(kMiB);
  config.persist = scratch.path() + "/backup";
  const ChangeLog::Numbers flushed = changes.flushed();
  const tools::BackupOptions options{.destination = config.persist,
                                     .attach = {.store = store.name(), .timeout = hang_timeout}};
  tools::back_up(options).status().throw_if_error();
  const ChangeLog::Range range{flushed, changes.begun()};
  ChangeLog::verify(testing::TestStore(config).attach(), range).status().throw_if_error();
}

struct Mix {
  std::uint64_t backups = 0;
  std::uint64_t resizes = 0;
};

void work_until_the_cut(testing::TestStore& store, Mix& mix, const ChangeLog& changes,
                        Random& random, Timeout hang_timeout) {
  Writers writers(store, changes, random, hang_timeout, false);
  while (goes_on(random, 3)) {
    if (random.one_in(8)) {
      verify_a_backup(store, changes, hang_timeout);
      ++mix.backups;
    } else if (random.one_in(8)) {
      const coordinator::ResizeOptions options{.memory = kMiB + random.below(4) * kMiB,
                                               .timeout = hang_timeout};
      // Drafts and views can hold up a shrink.
      const Status resized = coordinator::resize_store(store.name(), options);
      if (resized.code() != Code::kNoMemory) resized.throw_if_error();
      ++mix.resizes;
    } else if (random.one_in(2)) {
      writers.restart_one();
    } else {
      store.kill_coordinator();
      store.start_coordinator();
    }
  }
  store.kill_coordinator();
  writers.kill_all();
  store.lose_memory();
}

void remount_under(testing::TestStore& store, const testing::LoopVolume& volume) {
  volume.shut_down();
  store.kill_coordinator();
  volume.remount();
  store.start_coordinator();
}

void do_harm(testing::TestStore& store, const testing::LoopVolume& volume, Random& random) {
  switch (random.below(6)) {
    case 0:
      return remount_under(store, volume);
    case 1:
      return volume.fill();
    case 2:
      return volume.unfill();
    case 3:
      store.kill_coordinator();
      try {
        return store.start_coordinator();
      } catch (const std::runtime_error&) {  // Failed writes can shut a file system down.
        return remount_under(store, volume);
      }
    default:
      volume.fail_writes();
      (void)goes_on(random, 1);
      return volume.mend_writes();
  }
}

// With a sound volume, and every name put again, nothing may keep a flush from succeeding.
void require_recovery(testing::TestStore& store, const testing::LoopVolume& volume,
                      const ChangeLog& changes) {
  volume.unfill();
  const Client client = store.attach();
  for (std::size_t name = 0; name < ChangeLog::kNames; ++name) {
    if (!testing::eventually([&] { return changes.change(client, name).ok(); }))
      changes.change(client, name).throw_if_error();
  }
  if (!changes.flush(client)) changes.flush(client).throw_if_error();
}

void harm_until_the_cut(testing::TestStore& store, const testing::LoopVolume& volume,
                        const ChangeLog& changes, Random& random, Timeout hang_timeout) {
  Writers writers(store, changes, random, hang_timeout, true);
  if (!random.one_in(4)) volume.unfill();
  while (goes_on(random, 5)) do_harm(store, volume, random);
  // Writers would soon replace what was lost, and so hide a flush that had listed it.
  if (const std::uint64_t ending = random.below(4); ending != 0) {
    if (ending == 1) volume.fail_writes();
    (void)goes_on(random, 1);
    writers.kill_all();
    volume.mend_writes();
    if (ending != 1) remount_under(store, volume);
    if (ending == 3) require_recovery(store, volume, changes);
    if (!changes.flush(store.attach())) (void)changes.flush(store.attach());
  }
  volume.shut_down();
  writers.kill_all();
}

void run_on(const std::string& file_system, std::uint32_t rounds, const Plan& plan) {
  const testing::LoopVolume volume(file_system);
  const ChangeLog changes;
  Random random(plan.seed);
  coordinator::StoreConfig config = testing::plain_pool(kMiB);
  config.persist = volume.path() + "/home";
  config.spill.backend = plan.backend;
  for (std::uint32_t cuts = 0;; ++cuts) {
    config.spill.compress = random.one_in(4);
    config.spill.mode =
        random.one_in(2) ? iouring::SpillMode::kBuffered : iouring::SpillMode::kAuto;
    testing::TestStore store(config);
    try {
      verify_reopened(store, changes);
      if (cuts != rounds) harm_until_the_cut(store, volume, changes, random, plan.hang_timeout);
    } catch (const std::exception& error) {
      store.lose_memory();
      throw std::runtime_error(
          fmt::format("after {} cuts of {}: {}", cuts, file_system, error.what()));
    }
    store.lose_memory();
    if (cuts == rounds) break;
    volume.remount();
  }
  fmt::print("{} cuts of a failing {}, with {} changes kept and none lost\n", rounds, file_system,
             changes_kept(changes));
}

}  // namespace

void run_power_cuts(const Plan& plan) {
  const testing::ScratchDirectory scratch;
  const testing::VolatileDisk disk(scratch.path());
  const ChangeLog changes;
  Random random(plan.seed);
  Mix mix;
  std::mutex one_at_a_time;
  coordinator::StoreConfig config = testing::plain_pool(kMiB);
  config.persist = disk.volume() / "home";
  config.spill.backend = plan.backend;
  config.spill.sync = [&](int fd) {
    const std::lock_guard guard(one_at_a_time);
    return disk.sync(fd);
  };
  for (std::uint32_t cuts = 0;; ++cuts) {
    config.spill.compress = random.one_in(4);
    testing::TestStore store(config);
    verify_reopened(store, changes);
    if (cuts == plan.power_cuts) {
      store.lose_memory();
      break;
    }
    work_until_the_cut(store, mix, changes, random, plan.hang_timeout);
    disk.cut_power(random.next());
  }
  fmt::print("{} power cuts, {} backups and {} resizes, with {} changes kept and none lost\n",
             plan.power_cuts, mix.backups, mix.resizes, changes_kept(changes));
}

bool run_volume_faults(const Plan& plan) {
  std::vector<std::string> file_systems{"ext4", "xfs"};
  std::erase_if(file_systems, std::not_fn(testing::LoopVolume::is_possible));
  if (file_systems.empty() || !testing::leave_shared_mounts()) {
    fmt::print("skipped: needs mkfs.ext4 and the privilege to mount a loop device\n");
    return false;
  }
  const auto count = static_cast<std::uint32_t>(file_systems.size());
  for (const std::string& file_system : file_systems)
    run_on(file_system, (plan.volume_faults + count - 1) / count, plan);
  return true;
}

}  // namespace spillway::torture
