#include "tests/torture/driver.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/coordinator/coordinator.hpp"
#include "shm/report/monitor.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/stash/totals.hpp"
#include "tests/support/tamper.hpp"
#include "tests/support/test_store.hpp"
#include "tests/torture/final_checks.hpp"
#include "tests/torture/forked_reader.hpp"
#include "tests/torture/random.hpp"
#include "tests/torture/worker.hpp"

namespace spillway::torture {
namespace {

using namespace std::chrono_literals;
using segment::Clock;
using testing::Child;

constexpr std::uint64_t kWorkerKillsPerCoordinatorKill = 50;
constexpr std::uint64_t kRoundsPerCalm = 250;
constexpr std::uint64_t kRoundsPerStop = 10;
constexpr std::uint64_t kRoundsPerResize = 15;
// By then chance cannot have left any part of the mix out.
constexpr std::uint64_t kOperationsForWholeMix = 20'000;

// Gives up silently: it only paces the kills.
void pause_until(Clock::duration limit, const std::function<bool()>& condition) {
  for (const auto end = Clock::now() + limit; !condition() && Clock::now() < end;) {
    std::this_thread::sleep_for(100us);
  }
}

bool is_in_state(const Child& child, int state) {
  siginfo_t info{};
  ::waitid(P_PID, static_cast<id_t>(child.pid()), &info, state | WNOHANG | WNOWAIT);
  return info.si_pid != 0;
}
bool has_exited(const Child& child) { return is_in_state(child, WEXITED); }
bool is_stopped(const Child& child) { return is_in_state(child, WSTOPPED); }

class Driver {
 public:
  explicit Driver(const Plan& plan) : plan_(plan), random_(plan.seed) {
    config_.store = testing::unique_store_name();
    config_.memory = {.on_heap = 6 * kMiB, .off_heap = 3 * kMiB, .reserved = 0, .fraction = 1};
    config_.max_blocks = 4096;
    // So few that dead workers' slots are fought over.
    config_.max_workers = kLanes + kForkedReaders + 2;
    config_.unroll_threshold = 8 * kKiB;
    config_.spill_directories = {scratch_.path()};
    config_.spill.backend = plan.backend;
  }
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() {
    for (auto& worker : workers_) worker.reset();
    resizer_.reset();
    coordinator_.reset();
    (void)coordinator::stop_store(config_.store);
  }

  void run() {
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);  // Of the readers that outlive their workers.
    start_coordinator();
    await("the store to start", [&] { return segment::Segment::open(config_.store).ok(); });
    segment_ = segment::Segment::open(config_.store).value();
    for (std::size_t lane = 0; lane < kLanes; ++lane) start_worker(lane);
    std::uint64_t rounds = 0;
    while (Clock::now() < started_ + plan_.duration || worker_kills_ < plan_.worker_kills ||
           coordinator_kills_ < plan_.coordinator_kills) {
      let_workers_work();
      kill_worker(random_.below(kLanes));
      if (coordinator_kill_is_due()) kill_coordinator();
      if (random_.one_in(kRoundsPerStop)) random_.one_in(5) ? stop_coordinator() : stop_worker();
      if (random_.one_in(kRoundsPerResize)) start_resize();
      collect_orphans();
      if (++rounds % kRoundsPerCalm == 0) require_progress();
    }
    if (plan_.sabotage == Sabotage::kStall) ::kill(coordinator_->pid(), SIGSTOP);
    require_progress();
    finish();
  }

 private:
  StoreReport report() const { return report::Monitor(segment_).report().value(); }
  AttachOptions attach_options() const {
    return {.store = config_.store, .timeout = plan_.hang_timeout};
  }

  void require_running(const Child& child, const std::string& who) const {
    const bool exited = has_exited(child);  // First: one that fails says why, and then exits.
    record_->throw_if_failed();
    if (exited) throw Failure(who + " crashed");
  }

  void await(const std::string& what, const std::function<bool()>& condition) const {
    const auto met = [&] {
      require_running(*coordinator_, "the coordinator");
      return condition();
    };
    if (!testing::eventually(met, plan_.hang_timeout)) throw Failure("hang: waiting for " + what);
  }

  Child spawn(const std::function<void()>& body) const {
    return Child([&] {
      try {
        body();
      } catch (const std::exception& error) {
        record_->report_failure(error.what());
      }
    });
  }

  void start_coordinator() {
    coordinator_.emplace(spawn([&] {
      spdlog::set_level(spdlog::level::off);
      coordinator::Coordinator::start(config_).value()->run().throw_if_error();
    }));
  }

  void start_worker(std::size_t lane) {
    const std::uint16_t life = record_->lanes[lane].life;
    const std::uint64_t seed = random_.next();
    workers_[lane].emplace(
        spawn([&] { run_worker(*record_, attach_options(), lane, life, seed, scratch_.path()); }));
  }

  void end(std::optional<Child>& child, const std::string& who) const {
    const int status = child->kill();
    child.reset();
    record_->throw_if_failed();
    if (status != 128 + SIGKILL) throw Failure(fmt::format("{} ended with status {}", who, status));
  }

  // By operations, not by time, so that a slow build or machine does as much between two kills.
  void let_workers_work() {
    const std::uint64_t target = record_->operations() + random_.below(60);
    pause_until(100ms, [&] { return record_->operations() >= target; });
  }

  void kill_worker(std::size_t lane) {
    ++record_->lanes[lane].life;
    if (!random_.one_in(3)) pause_until(10ms, [&] { return has_exited(*workers_[lane]); });
    end(workers_[lane], "a worker");
    ++worker_kills_;
    start_worker(lane);
  }

  void collect_orphans() const {
    collect_readers([&](pid_t pid) {
      const auto has_it = [&](const std::optional<Child>& own) { return own && own->pid() == pid; };
      return has_it(coordinator_) || has_it(resizer_) || std::ranges::any_of(workers_, has_it);
    });
  }

  // The last one is killed, wherever it has got to.
  void start_resize() {
    // Mostly too small for the workers, so that the pools go on evicting.
    const auto any_size = [&](std::uint64_t most) {
      return random_.one_in(12) ? alloc::kSelfSizing : kMiB + random_.below(most);
    };
    const coordinator::ResizeOptions options{
        .on_heap = any_size(random_.one_in(4) ? 24 * kMiB : 6 * kMiB),
        .off_heap = any_size(4 * kMiB),
        .spill_limit = random_.below(2) * 1024 * kGiB,
        .timeout = plan_.hang_timeout};
    resizer_.reset();
    resizer_.emplace(spawn([&] {
      // Pins hold up a shrink, and the coordinator may be dead.
      allow(coordinator::resize_store(config_.store, options), "resize", Code::kNoMemory,
            Code::kNoStore);
    }));
  }

  void stop_worker() {
    const std::size_t lane = random_.below(kLanes);
    std::atomic<bool>& wanted = record_->lanes[lane].stop_wanted;
    wanted = true;
    pause_until(10ms, [&] { return !wanted; });
    if (wanted.exchange(false)) ::kill(workers_[lane]->pid(), SIGSTOP);
    go_on_without(*workers_[lane]);
    if (random_.one_in(2)) kill_worker((lane + 1 + random_.below(kLanes - 1)) % kLanes);
    if (random_.one_in(4)) return kill_worker(lane);
    ::kill(workers_[lane]->pid(), SIGCONT);
  }

  void stop_coordinator() {
    ::kill(coordinator_->pid(), SIGSTOP);
    go_on_without(*coordinator_);
    if (random_.one_in(2)) kill_worker(random_.below(kLanes));
    ::kill(coordinator_->pid(), SIGCONT);
  }

  // Now and then for longer than others wait for a view or a fork's slot.
  void go_on_without(const Child& child) {
    await("a process to stop", [&] {
      require_running(child, "a process that was to stop");
      return is_stopped(child);
    });
    ++stops_;
    const auto holder = segment::Tenure::from_word(segment::holder_of(segment_->control.lock));
    if (holder.word() != 0 && segment_->slots[holder.slot].pid == child.pid()) ++stops_in_lock_;
    (void)report();  // It must answer all the same.
    std::this_thread::sleep_for(random_.below(random_.one_in(20) ? 400 : 10) * 1ms);
  }

  // Spreads the planned kills over the run.
  bool coordinator_kill_is_due() {
    if (worker_kills_ > plan_.worker_kills) return random_.one_in(kWorkerKillsPerCoordinatorKill);
    return coordinator_kills_ < plan_.coordinator_kills * worker_kills_ / plan_.worker_kills;
  }

  void kill_coordinator() {
    const segment::Control& control = segment_->control;
    const auto moving = [&] { return control.move.block != alloc::kNil; };
    if (random_.one_in(2)) {  // A move is short, so chance alone would seldom hit one.
      for (const auto limit = Clock::now() + 100ms; !moving() && Clock::now() < limit;) {
      }
    }
    end(coordinator_, "the coordinator");
    ++coordinator_kills_;
    interrupted_moves_ += moving() ? 1 : 0;
    // The workers go on without it for a while, and may die meanwhile.
    if (random_.one_in(2)) kill_worker(random_.below(kLanes));
    std::this_thread::sleep_for(random_.below(10) * 1ms);
    const std::uint64_t starts = control.statistics.coordinator_starts;
    start_coordinator();
    // Otherwise the next kill may find it still adopting the store.
    if (!random_.one_in(4)) {
      await("the coordinator to adopt the store",
            [&] { return control.statistics.coordinator_starts != starts; });
    }
  }

  // Kills would hide a hang by ending it, so they pause until every worker has got on.
  void require_progress() const {
    std::array<std::uint64_t, kLanes> targets{};
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      targets[lane] = record_->lanes[lane].operations + 100;
    }
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      await(fmt::format("worker {} to get on", lane), [&] {
        require_running(*workers_[lane], "a worker");
        return record_->lanes[lane].operations >= targets[lane];
      });
    }
    require_sound_metadata(config_.store, plan_.hang_timeout);
  }

  void finish() {
    resizer_.reset();
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      ++record_->lanes[lane].life;
      end(workers_[lane], "a worker");
    }
    await("the forked readers to end", [&] { return no_reader_is_left(scratch_.path()); });
    await("the dead to be reaped", [&] { return report().workers.empty(); });
    collect_orphans();
    const StoreReport totals = report();
    const Client client = Client::attach(attach_options()).value();
    const std::optional<Writer> leaked = sabotage(client);
    require_recorded_blocks(*record_, client);
    require_sound_metadata(config_.store, plan_.hang_timeout);
    require_nothing_left(client, *segment_, leaked ? 1s : plan_.hang_timeout);
    require_sound_metadata(config_.store, plan_.hang_timeout);
    require_whole_mix(totals);
    print_summary(totals);
  }

  void require_whole_mix(const StoreReport& totals) const {
    if (record_->operations() >= kOperationsForWholeMix &&
        std::min({stops_, record_->batches.load(), record_->inherited_views.load(),
                  totals.counters.expirations, segment_->control.resizing.answered.get(),
                  store::sum_of(*segment_, segment::Tally::kPuts)}) == 0) {
      throw Failure("the mix lacked stops, batches, inherited views, expiry, resizes or stashes");
    }
  }

  std::optional<Writer> sabotage(const Client& client) {
    if (plan_.sabotage == Sabotage::kLeak) return client.create("leaked", 1).value();
    if (plan_.sabotage == Sabotage::kMiscount)
      testing::Tamper::set(segment_->control.pools[0].ledger.active_tasks, 1);
    if (plan_.sabotage != Sabotage::kLose && plan_.sabotage != Sabotage::kFlip) return {};

    const std::string name = block_name(0);
    const Version version{.size = 100, .level = Level::kMemoryAndDiskSer};
    allow(client.put(name, testing::pattern(version.size, version.seed()), {.replace = true}),
          "put");
    record_->names[0].settle_on(version);
    if (plan_.sabotage == Sabotage::kLose) {
      allow(client.remove(name), "remove");
    } else {
      const alloc::Id id = store::find_visible(*segment_, store::Name(name)).id;
      *segment_->writable(segment_->keys[id].extent.start + 99) ^= std::byte{1};
    }
    return {};
  }

  void print_summary(const StoreReport& totals) const {
    const CounterReport& counters = totals.counters;
    const DiskReport& disk = totals.disk;
    fmt::print("passed: seed {}, {} s, {}\n", plan_.seed, (Clock::now() - started_) / 1s,
               disk.backend);
    fmt::print("  worker kills       {} ({} names left in doubt, {} workers reaped)\n",
               worker_kills_, record_->interrupted_writes.load(), counters.reaped_workers);
    fmt::print("  coordinator kills  {} ({} in a move)\n", coordinator_kills_, interrupted_moves_);
    fmt::print("  stops              {} ({} with the lock)\n", stops_, stops_in_lock_);
    fmt::print("  resizes            {}\n", segment_->control.resizing.answered.get());
    fmt::print("  lock takeovers     {}\n", counters.lock_takeovers);
    fmt::print("  operations         {} ({} puts, {} from stashes, {} refused)\n",
               record_->operations(), counters.puts,
               store::sum_of(*segment_, segment::Tally::kPuts), counters.refusals);
    fmt::print("  verified reads     {} ({})\n", record_->verified_reads.load(),
               format_size(record_->verified_bytes));
    fmt::print("  batches            {}\n", record_->batches.load());
    fmt::print("  inherited views    {} read ({} revoked)\n", record_->inherited_views.load(),
               record_->revoked_views.load());
    fmt::print("  expirations        {}\n", counters.expirations);
    fmt::print("  evictions          {} ({} drops)\n", counters.evictions, counters.drops);
    fmt::print("  spills             {} ({})\n", disk.spilled_blocks,
               format_size(disk.spilled_bytes));
    fmt::print("  restores           {} ({})\n", disk.restored_blocks,
               format_size(disk.restored_bytes));
    fmt::print("  compactions        {} ({} moved)\n", counters.compactions,
               format_size(counters.compacted_bytes));
  }

  const Plan plan_;
  Random random_;
  const Clock::time_point started_ = Clock::now();
  const testing::ScratchDirectory scratch_;
  const std::shared_ptr<Record> record_ = Record::map();
  coordinator::StoreConfig config_;
  std::shared_ptr<segment::Segment> segment_;
  std::optional<Child> coordinator_;
  std::optional<Child> resizer_;
  std::array<std::optional<Child>, kLanes> workers_;
  std::uint64_t worker_kills_ = 0;
  std::uint64_t coordinator_kills_ = 0;
  std::uint64_t interrupted_moves_ = 0;
  std::uint64_t stops_ = 0;
  std::uint64_t stops_in_lock_ = 0;
};

}  // namespace

void run(const Plan& plan) { Driver(plan).run(); }

}  // namespace spillway::torture
