#include "shm/coordinator/startup/upgrade.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <thread>

#include "shm/coordinator/startup/shape.hpp"
#include "shm/coordinator/startup/store_file.hpp"
#include "shm/os/memory_limit.hpp"
#include "shm/segment/layout/version.hpp"
#include "shm/segment/memory/backing.hpp"
#include "shm/upgrade/migration.hpp"

namespace spillway::coordinator {
namespace {

// Holds every slot but the coordinator's. In all layouts a worker needs one to attach, and finds
// out, as it takes it, whether the name still leads to the file that it mapped.
class WorkersKeptOut {
 public:
  explicit WorkersKeptOut(const segment::ShmFile& file) : fd_(file.fd()) {}
  WorkersKeptOut(const WorkersKeptOut&) = delete;
  WorkersKeptOut& operator=(const WorkersKeptOut&) = delete;
  ~WorkersKeptOut() { set(F_UNLCK); }

  // A killed worker's lock can outlast the kill for a moment.
  bool take() const {
    for (int tries = 0; tries < 50; ++tries) {
      if (set(F_WRLCK)) return true;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return false;
  }

 private:
  bool set(short type) const {
    struct flock range{};
    range.l_type = type;
    range.l_whence = SEEK_SET;
    range.l_start = segment::kCoordinatorSlot + 1;
    return ::fcntl(fd_, F_OFD_SETLK, &range) == 0;
  }

  int fd_;
};

Status workers_in_the_way(const segment::ShmFile& file, upgrade::OldStore& old) {
  constexpr int kMostListed = 8;
  int count = 0;
  std::string pids;
  for (std::uint32_t slot = 1; slot < old.description.slots.rows; ++slot) {
    if (!file.is_locked(slot) || ++count > kMostListed) continue;
    pids += fmt::format("{}{}", count == 1 ? "" : ", ",
                        old.bytes.number(old.description.slots.pid, slot));
  }
  return {
      Code::kAlreadyExists,
      fmt::format("cannot upgrade store {}: {} of the earlier release {} still attached (pid "
                  "{}{}); end them and try again. The store is as it was",
                  file.name().text(), count == 1 ? "1 worker" : fmt::format("{} workers", count),
                  count == 1 ? "is" : "are", pids, count > kMostListed ? ", ..." : "")};
}

Status require_room_to_upgrade(const segment::ShmFile& file, std::uint64_t wanted) {
  const auto refusal = [&](const std::string& shortage) {
    return Status(
        Code::kNoSpace,
        fmt::format("cannot upgrade store {}: until the upgrade ends it needs {} more for "
                    "a copy, and {}, and try again. The store is as it was",
                    file.name().text(), format_size(wanted), shortage));
  };
  if (const std::uint64_t free = segment::shm_free_bytes(); free < wanted) {
    return refusal(fmt::format(
        "{0} has {1} free; free some of it or enlarge it (mount -o remount,size=SIZE {0})",
        segment::kShmDirectory, format_size(free)));
  }
  if (const auto cgroup = os::tightest_memory_limit(); cgroup && cgroup->spare < wanted) {
    return refusal(fmt::format("this process's cgroup has {} left of its {}; raise that limit",
                               format_size(cgroup->spare), format_size(cgroup->limit)));
  }
  return {};
}

Status replace_with_copy(const segment::ShmFile& file, upgrade::OldStore& old,
                         const upgrade::Inventory& inventory, const segment::Shape& shape,
                         const upgrade::Progress& progress) {
  const auto preamble = read_preamble(file);
  const Result<segment::ShmFile> successor = file.create_successor();
  if (!successor) return successor.status();
  const auto copy =
      create_segment(*successor, shape, preamble->id(), preamble->spill_directories());
  if (!copy) return copy.status();
  if (Status migrated = upgrade::migrate(old, inventory, **copy, progress); !migrated)
    return migrated;
  (*copy)->preamble.life = segment::Life::kServing;
  if (Status replaced = successor->take_name(); !replaced) return replaced;
  // For a worker that had opened the old file, and gets its slot once we let go.
  mark_stopped(file);
  alloc::crash_point();
  return {};
}

}  // namespace

bool awaits_upgrade(const segment::ShmFile& file) {
  const auto preamble = read_preamble(file);
  return preamble->life == segment::Life::kServing &&
         segment::is_earlier_layout(preamble->layout_version);
}

// Only WorkersKeptOut locks a byte so far past the slots.
bool is_being_upgraded(const segment::ShmFile& file) { return file.is_locked(1U << 30U); }

// The dead coordinator's I/O needs no fence yet: its reads land in the old segment, in blocks that
// are taken to be on disk, and adoption waits for its writes.
Status upgrade_store(const segment::ShmFile& file, const StoreConfig& config) {
  const auto preamble = read_preamble(file);
  auto old = upgrade::OldStore::open(file, preamble->layout_version);
  if (!old) return old.status();
  const Result<segment::Shape> shape = shape_after_upgrade(old->shape(), config);
  if (!shape) return shape.status();
  if (Status adoptable = require_adoptable(file.name(), *preamble, *shape, config); !adoptable)
    return adoptable;

  const WorkersKeptOut workers(file);
  if (!workers.take()) return workers_in_the_way(file, *old);
  file.drop_successor();
  const Result<upgrade::Inventory> inventory = old->take_inventory();
  if (!inventory) return inventory.status();
  if (Status room =
          require_room_to_upgrade(file, upgrade::bytes_to_migrate(*old, *inventory, *shape));
      !room) {
    return room;
  }

  const auto progress = [&](double done) -> Status {
    // A request from before we began was for a coordinator that did not live to see it.
    const bool stopping = preamble->stop_requested == 0 && read_preamble(file)->stop_requested != 0;
    if (!stopping && (!config.on_upgrade_progress || config.on_upgrade_progress(done))) return {};
    return {Code::kInterrupted,
            fmt::format("the upgrade of store {} was interrupted{}", file.name().text(),
                        stopping ? " by `spillway stop`" : "; the store is as it was")};
  };
  if (Status going = progress(0); !going) return going;
  if (Status replaced = replace_with_copy(file, *old, *inventory, *shape, progress); !replaced)
    return replaced;
  spdlog::info("upgraded store {} from layout {} to {}, with {} blocks", file.name().text(),
               preamble->layout_version, segment::kLayoutVersion, inventory->block_rows.size());
  return {};
}

}  // namespace spillway::coordinator
