#include <fmt/format.h>
#include <unistd.h>

#include <thread>

#include "iouring/device/quiet_thread.hpp"
#include "shm/coordinator/admin/admin.hpp"
#include "shm/coordinator/coordinator.hpp"
#include "shm/coordinator/startup/store_file.hpp"
#include "shm/coordinator/startup/upgrade.hpp"
#include "shm/segment/layout/words.hpp"
#include "shm/segment/sync/deadline.hpp"
#include "shm/store/disk/stalls.hpp"
#include "shm/store/persist/flush.hpp"

namespace spillway::coordinator {
namespace {

// Through the preamble, since a pid means nothing from another namespace.
Status ask_to_stop(const segment::ShmFile& file, std::uint32_t how) {
  if (file.size() < sizeof(segment::Preamble) || read_preamble(file)->magic != segment::kMagic)
    return {};
  const auto mapping = segment::Mapping::map(file.fd(), 0, sizeof(segment::Preamble),
                                             segment::Mapping::Access::kReadWrite);
  if (!mapping) return mapping.status();
  auto& preamble = *reinterpret_cast<segment::Preamble*>(mapping->data());
  preamble.stop_requested = how;
  preamble.doorbell.wake_all();
  return {};
}

// By the preamble alone, as the rest may be damaged or of a later release.
std::optional<std::string> data_directory_of(const segment::ShmFile& file) {
  const auto preamble = read_preamble(file);
  const std::vector<std::string> directories = preamble->spill_directories();
  if (preamble->life != segment::Life::kServing || directories.empty() ||
      directories.front().ends_with("/blockmgr-" + preamble->id())) {
    return std::nullopt;
  }
  return directories.front();
}

Status pause_for_coordinator(const segment::ShmFile& file, const segment::Deadline& deadline) {
  if (deadline.passed()) {
    const auto mapped = segment::Segment::open(file);
    if (const auto worker = mapped ? store::describe_stall(**mapped) : std::nullopt)
      return deadline.timed_out("store " + file.name().text() + " to stop, held up by " + *worker);
    return deadline.timed_out(
        fmt::format("the coordinator of store {} to stop; continue or kill it, and try again",
                    file.name().text()));
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  return {};
}

// Leaves a persistent store that its coordinator did not flush and remove, unless told otherwise.
Status stop_file(const segment::ShmFile& file, const segment::Deadline& deadline,
                 std::uint32_t how = segment::kStop) {
  while (file.linked()) {
    const auto lock = file.try_lock(segment::kCoordinatorSlot);
    if (!lock) return lock.code() == Code::kNoStore ? Status() : lock.status();
    if (lock->has_value())
      return how == segment::kStop && data_directory_of(file) ? Status() : remove_store(file);
    if (Status asked = ask_to_stop(file, how); !asked) return asked;
    if (Status waited = pause_for_coordinator(file, deadline); !waited) return waited;
  }
  return {};
}

Status erase_persistent(const segment::ShmFile& file, const std::string& data_directory,
                        Timeout timeout) {
  if (const auto mapped = segment::Segment::open(file); mapped && (*mapped)->shape.read_only != 0) {
    return {Code::kPermissionDenied,
            fmt::format("store {} is read-only, so it cannot be erased; stop it without --erase",
                        file.name().text())};
  }
  const Status stopped = stop_file(file, segment::Deadline({timeout}), segment::kStopWithoutFlush);
  return stopped ? DataDirectory::erase(data_directory, read_preamble(file)->id()) : stopped;
}

Status store_goes_on(const segment::Segment& segment, const Status& failure) {
  const std::int64_t pid = segment.slots[segment::kCoordinatorSlot].pid;
  if (failure.code() == Code::kTimedOut && store::describe_stall(segment))
    return {failure.code(), failure.message() + ". The store goes on"};
  std::string advice = failure.message() + ". The store goes on. ";
  if (failure.code() == Code::kNoSpace) {
    advice +=
        fmt::format("To raise the limit, run `spillway resize --store {} --spill-limit SIZE`. ",
                    segment.file.name().text());
  }
  advice += fmt::format(
      "To stop it and keep only what is saved, run `kill -KILL {}` and delete {}. "
      "`spillway stop --erase` deletes all of it",
      pid, segment.file.name().path());
  return {failure.code(), advice};
}

// Ends early if the coordinator dies, or drops the request, as it does when its last save fails.
Status ask_for_last_save(const segment::Segment& segment, store::Flush& watch, Timeout timeout) {
  const segment::ShmFile& file = segment.file;
  if (Status asked = ask_to_stop(file, segment::kStop); !asked) return asked;
  segment::Deadline deadline({timeout});
  while (file.is_locked(segment::kCoordinatorSlot) && (file.linked() || !segment.stopped())) {
    if (segment.preamble.stop_requested == 0) {
      const segment::Saving& saving = segment.control.saving;
      if (!saving.failing) return {};
      return store_goes_on(segment,
                           {saving.failure_code, "cannot save store " + file.name().text() + ": " +
                                                     segment::load_text(saving.failure)});
    }
    if (watch.advanced()) deadline.restart();
    if (Status waited = pause_for_coordinator(file, deadline); !waited) return waited;
  }
  return {};
}

// What a dead coordinator had not saved takes a coordinator to save, so this process becomes one.
// Root would leave files that the user cannot open.
Status require_own_user(const segment::ShmFile& file) {
  if (::geteuid() == file.name().user) return {};
  return {Code::kPermissionDenied,
          fmt::format("store {0} is persistent and its coordinator is dead, so only its user can "
                      "save it; run `sudo -u '#{1}' spillway stop --store {0}`",
                      file.name().text(), file.name().user)};
}

// A live coordinator of an earlier release saves its store itself. What is left after that is
// upgraded, to be saved as any other.
Status stop_or_upgrade(const segment::ShmFile& file, const segment::Deadline& deadline) {
  for (;;) {
    if (Status stopped = stop_file(file, deadline); !stopped || !file.linked()) return stopped;
    if (Status own = require_own_user(file); !own) return own;
    const auto lock = file.try_lock(segment::kCoordinatorSlot);
    if (!lock) return lock.code() == Code::kNoStore ? Status() : lock.status();
    if (lock->has_value() && awaits_upgrade(file)) return upgrade_store(file, {});
  }
}

Status stop_persistent(const segment::ShmFile& file, const StopOptions& options) {
  if (awaits_upgrade(file)) return stop_or_upgrade(file, segment::Deadline({options.timeout}));
  const auto mapped = segment::Segment::open(file);
  if (mapped.code() == Code::kNoStore) return stop_file(file, segment::Deadline({options.timeout}));
  if (!mapped) {
    return {mapped.code(), "cannot flush a persistent store: " + mapped.message() +
                               ". To keep what was flushed, delete " + file.name().path() +
                               " once its coordinator has ended"};
  }
  if ((*mapped)->shape.read_only != 0)
    return stop_file(file, segment::Deadline({options.timeout}), segment::kStopWithoutFlush);
  // It may die meanwhile, and a killed one keeps its lock until the kernel has ended its I/O.
  const std::function<bool()> unserved = [&] { return !file.is_locked(segment::kCoordinatorSlot); };
  const auto await = [&](store::Flush flush, const std::function<bool()>* gives_up = nullptr) {
    return flush.wait({options.timeout, gives_up}, options.on_flush_progress);
  };
  while (!unserved() && !(*mapped)->stopped()) {
    // Workers go on during this one, so that the last save, which refuses them, is short.
    store::Flush flush(**mapped);
    const Status flushed = await(flush, &unserved);
    if (!flushed && flushed.code() != Code::kNoStore && flushed.code() != Code::kInterrupted)
      return store_goes_on(**mapped, flushed);
    if (Status asked = ask_for_last_save(**mapped, flush, options.timeout); !asked) return asked;
  }
  if ((*mapped)->stopped()) return stop_file(file, segment::Deadline({options.timeout}));
  if (!file.linked()) {
    return {Code::kNoStore, file.name().path() +
                                " was deleted and its coordinator has died, so only what was "
                                "flushed is kept"};
  }
  if (Status own = require_own_user(file); !own) return own;
  const auto coordinator = Coordinator::start({.store = file.name().text()});
  if (!coordinator) return coordinator.status();
  (*coordinator)->request_stop(Coordinator::Exit::kRemoveStore);
  auto shows_progress = iouring::start_quiet_thread(
      "progress", [&await, flush = store::Flush(**mapped)] { (void)await(flush); });
  Status outcome = (*coordinator)->run();
  if (shows_progress) shows_progress->join();
  return outcome;
}

Status stop_segment(const segment::ShmFile& file, const StopOptions& options) {
  const std::optional<std::string> data_directory = data_directory_of(file);
  if (!data_directory) return stop_file(file, segment::Deadline({options.timeout}));
  return options.erase ? erase_persistent(file, *data_directory, options.timeout)
                       : stop_persistent(file, options);
}

}  // namespace

Status stop_store(std::string_view store, const StopOptions& options) {
  const auto name = segment::StoreName::parse(store);
  if (!name) return name.status();
  const auto file = segment::ShmFile::open(*name);
  if (!file) return file.status();
  if (::geteuid() != name->user && ::geteuid() != 0) {
    return {Code::kPermissionDenied,
            "store " + name->text() + " is another user's, and only they or root can stop it"};
  }
  if (Status stopped = stop_segment(*file, options); !stopped) return stopped;
  // An upgrade may have put another file in its place meanwhile.
  const auto successor = segment::ShmFile::open(*name);
  const std::string id = read_preamble(*file)->id();
  if (file->linked() || !successor || id.empty() || read_preamble(*successor)->id() != id)
    return {};
  return stop_segment(*successor, options);
}

}  // namespace spillway::coordinator
