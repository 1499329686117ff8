#include "tests/torture/power_cuts.hpp"

#include <fmt/format.h>

#include <mutex>
#include <numeric>
#include <thread>

#include "tests/support/change_log.hpp"
#include "tests/support/test_store.hpp"
#include "tests/support/volatile_disk.hpp"
#include "tests/torture/random.hpp"

namespace spillway::torture {
namespace {

using testing::ChangeLog;

constexpr std::size_t kWriters = 3;

// The first has so few names that it replaces each faster than the disk can write it.
testing::Child start_writer(const testing::TestStore& store, const ChangeLog& changes,
                            std::size_t writer, std::uint64_t seed, Timeout patience) {
  return testing::Child([&] {
    const Client client = store.attach({.timeout = patience});
    const std::size_t names = writer == 0 ? 2 : ChangeLog::kNames / kWriters;
    for (Random random(seed);;) {
      changes.change(client, writer + kWriters * random.below(names)).throw_if_error();
      if (random.one_in(writer == 0 ? 500 : 10)) changes.flush(client).throw_if_error();
    }
  });
}

void work_until_the_cut(testing::TestStore& store, const ChangeLog& changes, Random& random,
                        Timeout patience) {
  std::array<std::optional<testing::Child>, kWriters> writers;
  const auto kill = [](std::optional<testing::Child>& writer) {
    if (writer && writer->kill() != 128 + SIGKILL) throw std::runtime_error("a writer failed");
  };
  const auto restart = [&](std::size_t writer) {
    kill(writers[writer]);
    writers[writer].emplace(start_writer(store, changes, writer, random.next(), patience));
  };
  for (std::size_t writer = 0; writer < kWriters; ++writer) restart(writer);
  for (;;) {
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(100'000)));
    if (random.one_in(3)) break;
    if (random.one_in(2)) {
      restart(random.below(kWriters));
    } else {
      store.kill_coordinator();
      store.start_coordinator();
    }
  }
  store.kill_coordinator();
  for (auto& writer : writers) kill(writer);
  store.lose_memory();
}

}  // namespace

void run_power_cuts(const Plan& plan) {
  const testing::ScratchDirectory scratch;
  const testing::VolatileDisk disk(scratch.path());
  const ChangeLog changes;
  Random random(plan.seed);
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
    changes.go_on_from(
        ChangeLog::verify(store.attach(), {changes.flushed(), changes.begun()}).value());
    if (const auto sound = store.check(); !sound) throw std::runtime_error(sound.message());
    if (cuts == plan.power_cuts) {
      store.lose_memory();
      break;
    }
    work_until_the_cut(store, changes, random, plan.patience);
    disk.cut_power(random.next());
  }
  const ChangeLog::Numbers kept = changes.flushed();
  fmt::print("{} power cuts, with {} changes kept and none lost\n", plan.power_cuts,
             std::accumulate(kept.begin(), kept.end(), std::uint64_t{0}));
}

}  // namespace spillway::torture
