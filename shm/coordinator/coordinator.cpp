#include "shm/coordinator/coordinator.hpp"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "shm/coordinator/disk/cleaner.hpp"
#include "shm/coordinator/disk/disk_service.hpp"
#include "shm/coordinator/disk/reader_support.hpp"
#include "shm/coordinator/disk/spill_directories.hpp"
#include "shm/coordinator/event_log.hpp"
#include "shm/coordinator/idle_stashes.hpp"
#include "shm/coordinator/persist/reopen.hpp"
#include "shm/coordinator/persist/saver.hpp"
#include "shm/coordinator/placement/compactor.hpp"
#include "shm/coordinator/sizing/sizer.hpp"
#include "shm/coordinator/startup/lasting_settings.hpp"
#include "shm/coordinator/startup/store_file.hpp"
#include "shm/coordinator/wakeups.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"
#include "shm/store/audit/audit.hpp"
#include "shm/store/eviction/cold_blocks.hpp"
#include "shm/store/persist/flush.hpp"
#include "shm/store/persist/shards.hpp"
#include "shm/store/placement/moves.hpp"
#include "shm/store/transactions/reaper.hpp"
#include "shm/store/transactions/tables.hpp"

namespace spillway::coordinator {
namespace {

// Short, so that a stopped worker in the lock does not keep us from a request to stop.
constexpr segment::WaitLimit kPassWaitLimit{std::chrono::milliseconds(200)};
// A deleted store with no worker left tries again to stop so long after a failed save.
constexpr std::chrono::seconds kPauseAfterFailedStop{5};

}  // namespace

struct Coordinator::State {
  explicit State(ClaimedStore store)
      : claimed(std::move(store)), segment(*claimed.segment), events(segment), compactor(segment) {}

  Status verify_metadata() const;
  Status open_disk(const StoreConfig& config);
  Status start_saving(const Inheritance& inheritance);
  void serve_until_asked_to_end(DeathWatch& deaths);
  Status flush_for_exit(DeathWatch& deaths);
  Status save_last(DeathWatch& deaths);
  void serve_once(DeathWatch& deaths, int longest_sleep_ms);
  Result<bool> do_pass();
  Status reap(DeathWatch& deaths);
  void notice_deletion();
  void sleep(DeathWatch& deaths, int timeout_ms);
  void report_stall(const Status& failure);

  ClaimedStore claimed;
  const segment::Segment& segment;
  EventLog events;
  Compactor compactor;
  Cleaner cleaner{segment};
  IdleStashes idle_stashes{segment};
  std::vector<os::Descriptor> held_directories;
  const os::Descriptor wake{::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  DoorbellRelay relay{segment.preamble.doorbell};
  // The disk has the saver's requests, and the committer's thread calls the disk.
  std::optional<Saver> saver;
  std::optional<DiskService> disk;
  std::optional<Committer> committer;
  std::optional<Sizer> sizer;
  std::optional<ReaderSupport> readers;
  std::atomic<Exit> exit{};
  bool deleted = false;   // The segment's file, so that nobody new can attach.
  bool deserted = false;  // By its last worker since then.
  segment::Clock::time_point next_stall_warning;
};

// Adoption deletes the spill files that the metadata does not name, so they had better be right.
Status Coordinator::State::verify_metadata() const {
  store::Lock locked(segment, claimed.slot_lock.tenure());
  if (Status acquired = locked.acquire({}); !acquired) return acquired;
  const Result<store::Audit> audit = store::audit(locked, {});
  if (!audit || audit->problems.empty()) return audit.status();
  // `stop` would have to adopt a persistent store, and with --erase it deletes a sound catalog.
  const std::string remedy = claimed.data_directory
                                 ? "to go back to what was saved, delete " +
                                       segment.file.name().path() + " and serve again"
                                 : "`spillway stop` removes it";
  return {Code::kCorrupt, "cannot adopt store " + segment.file.name().text() +
                              ", which is damaged (" + audit->problems.front() +
                              "); `spillway check` lists the problems, and " + remedy};
}

Status Coordinator::State::open_disk(const StoreConfig& config) {
  if (!wake) return os::system_error(EMFILE, "cannot create an eventfd");
  if (Status started = relay.start(wake.get()); !started) return started;
  iouring::SpillStore::Setup setup;
  setup.directories = segment.preamble.spill_directories();
  setup.options = spill_options_for(config, segment);
  setup.options.sub_directories = segment.shape.spill_sub_directories;
  if (segment.shape.shared_with >= 0)
    setup.share_with = static_cast<gid_t>(segment.shape.shared_with);
  setup.warn = [](std::string_view warning) { spdlog::warn("{}", warning); };
  setup.restore_directory =
      spill_directory_restorer(setup.directories, segment.file.name(), segment.shape.shared_with);
  if (claimed.data_directory) {
    setup.held_fence = claimed.data_directory->fence();
    setup.read_only = claimed.data_directory->read_only();
  } else {
    remove_orphans(setup.directories);
    if (Status made = prepare_spill_directories(setup.directories, segment.file.name(),
                                                segment.shape.shared_with, claimed.adopted);
        !made)
      return made;
    held_directories = hold_spill_directories(setup.directories);
  }

  store::Lock locked(segment, claimed.slot_lock.tenure());
  if (Status acquired = locked.acquire({}); !acquired) return acquired;
  Inheritance inheritance;
  auto copies = claimed.data_directory ? reopen(locked, *claimed.data_directory,
                                                config.on_reopen_progress, inheritance)
                                       : store::all_disk_copies(locked, {});
  if (!copies) return copies.status();
  setup.live = std::move(*copies);

  auto opened = iouring::SpillStore::open(std::move(setup));
  if (!opened) return opened.status();
  disk.emplace(segment, std::move(*opened));
  record_settings(config, segment);
  publish_disk_access(segment, config.spill.mode);
  const bool saves = claimed.data_directory && !claimed.data_directory->read_only();
  if (Status saving = saves ? start_saving(inheritance) : Status(); !saving) return saving;

  if (Status acquired = locked.acquire({}); !acquired) return acquired;
  if (Status requeued = store::requeue_interrupted_jobs(locked, {}); !requeued) return requeued;
  locked.control.statistics.coordinator_starts.add();
  if (Status moved = store::complete_move(locked, {}); !moved) return moved;
  sizer.emplace(segment, compactor, *disk, config.spare_memory);
  if (Status sized = sizer->start(locked); !sized) return sized;
  readers.emplace(segment, claimed.slot_lock.tenure(), disk->spill_store());
  if (Status started = readers->start(); !started) return started;
  return saver && claimed.adopted ? store::mark_all_changed(locked, {}) : Status();
}

Status Coordinator::State::start_saving(const Inheritance& inheritance) {
  committer.emplace(claimed.data_directory->catalog(), disk->spill_store(), wake.get());
  saver.emplace(segment).connect(*disk, *committer);
  saver->inherit(inheritance);
  saver->update_budget();
  return committer->start();
}

// Returns whether there is more to do at once.
Result<bool> Coordinator::State::do_pass() {
  store::Lock locked(segment, claimed.slot_lock.tenure());
  if (Status acquired = locked.acquire(kPassWaitLimit); !acquired) return acquired;
  // First, as a write must not be started on a block that is half moved.
  if (Status moved = store::complete_move(locked, kPassWaitLimit); !moved) return moved;
  if (Status grown = store::grow_ahead(locked, kPassWaitLimit); !grown) return grown;
  if (Status closed = idle_stashes.close(locked, kPassWaitLimit); !closed) return closed;
  Result<bool> placing = compactor.run(locked, kPassWaitLimit);
  if (!placing) return placing;
  Result<bool> sizing = sizer->run(locked, kPassWaitLimit);
  if (!sizing) return sizing;
  for (const Pool pool : {Pool::kOnHeap, Pool::kOffHeap}) {
    if (Status ready = store::prepare_for_eviction(locked, pool, kPassWaitLimit); !ready)
      return ready;
  }
  const bool settling = store::settle_more_watched(locked) || locked.control.needs_cleanup;
  Status exchanged = disk->exchange(locked, kPassWaitLimit);
  if (exchanged && saver) exchanged = saver->exchange(locked, kPassWaitLimit);
  if (exchanged) {
    events.collect(locked);
    locked.release();
  }

  if (saver) saver->drive();
  disk->drive();
  if (saver) saver->update_budget();
  const auto outlook = [&] { return saver ? saver->outlook() : SpaceOutlook::kNoneComing; };
  disk->plan_repacking(outlook() == SpaceOutlook::kNoneComing);
  events.write();
  if (!exchanged) return exchanged;
  Result<bool> cleaning = cleaner.run(locked, *disk, outlook(), kPassWaitLimit);
  if (!cleaning) return cleaning;
  return *placing || *sizing || settling || *cleaning || disk->has_results() ||
         (saver && saver->has_more());
}

void Coordinator::State::notice_deletion() {
  if (segment.file.linked()) return;
  if (!std::exchange(deleted, true)) {
    spdlog::warn(
        "{} was deleted, as logind does at logout unless `loginctl enable-linger` is set; the "
        "store goes on for the workers that are attached, and stops after the last",
        segment.file.name().path());
  }
  deserted = !has_workers(segment.file);
  if (deserted) ::eventfd_write(wake.get(), 1);  // So that this pass does not end in sleep.
}

Status Coordinator::State::reap(DeathWatch& deaths) {
  if (!deaths.due() || segment::Clock::now() < *deaths.due()) return {};
  store::Lock locked(segment, claimed.slot_lock.tenure());
  for (store::Id slot = segment::kFirstWorkerSlot; slot < segment.control.slot_limit; ++slot) {
    const std::int64_t pid = segment.slots[slot].pid;
    const Result<bool> reaped = store::reap_if_dead(locked, slot, kPassWaitLimit);
    if (!reaped) return reaped.status();
    if (*reaped) spdlog::debug("reaped the worker with pid {}", pid);
  }
  sizer->note_workers_death();
  notice_deletion();
  deaths.looked();
  return {};
}

void Coordinator::State::sleep(DeathWatch& deaths, int timeout_ms) {
  for (const auto& due : {deaths.due(), events.due(), compactor.due(), disk->due(), cleaner.due(),
                          idle_stashes.due(), sizer->due(), saver ? saver->due() : std::nullopt}) {
    if (!due) continue;
    const auto until_due = std::chrono::ceil<Timeout>(*due - segment::Clock::now());
    const auto left = std::clamp<Timeout::rep>(until_due.count(), 0, INT_MAX);
    if (timeout_ms < 0 || left < timeout_ms) timeout_ms = static_cast<int>(left);
  }
  std::array<pollfd, 3> sources{
      {{wake.get(), POLLIN, 0}, {disk->event_fd(), POLLIN, 0}, {deaths.fd(), POLLIN, 0}}};
  if (::poll(sources.data(), sources.size(), timeout_ms) <= 0) return;
  eventfd_t ignored = 0;
  if (sources[0].revents != 0) ::eventfd_read(wake.get(), &ignored);
  if (sources[2].revents != 0) deaths.read_events();
}

// The caller has armed the doorbell.
void Coordinator::State::serve_once(DeathWatch& deaths, int longest_sleep_ms) {
  segment.control.progress.passes.add();
  const Status reaped = reap(deaths);
  const Result<bool> more = do_pass();
  readers->look();
  if (!reaped || !more) report_stall(reaped ? more.status() : reaped);
  sleep(deaths, !more || *more ? 0 : longest_sleep_ms);
}

void Coordinator::State::serve_until_asked_to_end(DeathWatch& deaths) {
  for (;;) {
    // Before we look, so that no request falls in between.
    segment.preamble.doorbell.arm();
    if (segment.preamble.stop_requested != 0 || exit != Exit{} || deserted) return;
    serve_once(deaths, -1);
  }
}

Status Coordinator::State::flush_for_exit(DeathWatch& deaths) {
  // A lost file fails each coordinator's first save. Once told, it must not fail every `stop`.
  for (bool was_failing = segment.control.saving.failing;; was_failing = false) {
    store::Flush flush(segment);
    segment::Deadline deadline({});
    while (!flush.outcome()) {
      segment.preamble.doorbell.arm();
      if (segment.preamble.stop_requested == segment::kStopWithoutFlush) return {};
      if (flush.advanced()) deadline.restart();
      if (deadline.passed()) return deadline.timed_out(flush.describe());
      serve_once(deaths, 20);
    }
    Status flushed = flush.outcome().value_or(Status());
    if (flushed || !was_failing) return flushed;
  }
}

// While a stop is requested, workers are refused the lock. A save begins only in a pass that has
// had the lock, so it has every change that succeeded.
Status Coordinator::State::save_last(DeathWatch& deaths) {
  std::uint32_t request = 0;
  segment.preamble.stop_requested.compare_exchange_strong(request, segment::kStop);
  Status saved = saver ? flush_for_exit(deaths) : Status();
  request = segment::kStop;
  if (!saved) segment.preamble.stop_requested.compare_exchange_strong(request, 0);
  return saved;
}

void Coordinator::State::report_stall(const Status& failure) {
  if (failure.code() != Code::kTimedOut) std::this_thread::sleep_for(kPassWaitLimit.timeout);
  if (segment::Clock::now() < next_stall_warning) return;
  next_stall_warning = segment::Clock::now() + std::chrono::seconds(10);
  spdlog::warn("{}", failure.message());
}

Coordinator::Coordinator(std::unique_ptr<State> state) : state_(std::move(state)) {}
Coordinator::~Coordinator() = default;

Result<std::unique_ptr<Coordinator>> Coordinator::start(const StoreConfig& config) {
  Result<ClaimedStore> claimed = claim_store(config);
  if (!claimed) return claimed.status();
  auto state = std::make_unique<State>(std::move(*claimed));
  const segment::Segment& segment = state->segment;
  state->claimed.slot_lock.introduce(segment);
  if (Status sound = state->claimed.adopted ? state->verify_metadata() : Status(); !sound)
    return sound;
  if (Status opened = state->open_disk(config); !opened) {
    state->readers.reset();
    state->committer.reset();
    state->disk.reset();
    if (!state->claimed.adopted) (void)remove_store(segment.file);
    return opened;
  }
  segment.preamble.life = segment::Life::kServing;
  store::wake_all_workers(segment);
  return std::unique_ptr<Coordinator>(new Coordinator(std::move(state)));
}

Status Coordinator::run() {
  State& state = *state_;
  const segment::Segment& segment = state.segment;
  DeathWatch deaths(segment.file);
  bool keeps = false;
  Status flushed;
  for (;;) {
    state.serve_until_asked_to_end(deaths);
    state.deserted = false;
    keeps = state.exit == Exit::kKeepStore && segment.preamble.stop_requested == 0 &&
            segment.file.linked();
    if (!keeps) {
      flushed = state.save_last(deaths);
    } else if (state.saver) {
      flushed = state.flush_for_exit(deaths);
    }
    if (flushed || state.exit != Exit{}) break;
    state.report_stall({flushed.code(), flushed.message() + ". The store goes on"});
    deaths.look_again_in(kPauseAfterFailedStop);
  }

  if (store::Lock locked(segment, state.claimed.slot_lock.tenure()); locked.try_acquire())
    state.events.collect(locked, true);
  state.events.write();
  if (!flushed) {
    return {flushed.code(),
            flushed.message() + (segment.file.linked()
                                     ? ". The store stays in memory for the next `spillway serve`"
                                     : ". Its segment was deleted, so what was not saved is lost")};
  }
  if (keeps) return {};
  segment.preamble.life = segment::Life::kStopped;
  store::wake_all_workers(segment);
  state.readers.reset();
  state.committer.reset();
  state.disk.reset();
  state.claimed.data_directory.reset();  // Whoever sees the segment gone may open it at once.
  return remove_store(segment.file);
}

void Coordinator::request_stop(Exit how) {
  const int interrupted_errno = errno;
  state_->exit = how;
  ::eventfd_write(state_->wake.get(), 1);
  errno = interrupted_errno;
}

bool Coordinator::adopted() const { return state_->claimed.adopted; }
const alloc::CarveUp& Coordinator::sizes() const { return state_->segment.shape.sizes; }
std::string Coordinator::store() const { return state_->segment.file.name().text(); }

}  // namespace spillway::coordinator
