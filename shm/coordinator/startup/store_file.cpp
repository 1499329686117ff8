#include "shm/coordinator/startup/store_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "shm/coordinator/disk/spill_directories.hpp"
#include "shm/coordinator/startup/shape.hpp"
#include "shm/coordinator/startup/upgrade.hpp"
#include "shm/os/file_size_limit.hpp"
#include "shm/os/system_error.hpp"
#include "shm/segment/layout/version.hpp"
#include "shm/store/disk/disk_copies.hpp"
#include "shm/store/transactions/tables.hpp"

namespace spillway::coordinator {
namespace {

using segment::Life;
using segment::Preamble;
using segment::Segment;
using segment::ShmFile;

// A killed coordinator's lock can outlast the kill for a moment, and `stop` takes it briefly.
Result<std::optional<segment::ByteLock>> lock_for_serving(const ShmFile& file) {
  for (int tries = 0; tries < 3000 && is_being_upgraded(file); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  for (int tries = 0;; ++tries) {
    auto lock = file.try_lock(segment::kCoordinatorSlot);
    if (!lock || lock->has_value() || tries == 50) return lock;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

Status already_served(const ShmFile& file) {
  const char* state = "served; use it, or choose another --store";
  if (is_being_upgraded(file)) {
    state = "upgraded; wait for that `spillway serve`";
  } else if (awaits_upgrade(file)) {
    state =
        "served by an earlier release; to upgrade it, end that release's workers and its "
        "coordinator (with SIGKILL, unless it has --keep), and serve again";
  }
  return {Code::kAlreadyExists,
          fmt::format("store {} is already being {}", file.name().text(), state)};
}

Result<std::shared_ptr<Segment>> create_for(const ShmFile& file, segment::Shape shape,
                                            const StoreConfig& config,
                                            std::unique_ptr<DataDirectory>& data_directory) {
  const std::string id = new_store_id();
  if (config.persist.empty())
    return create_segment(file, shape, id, name_spill_directories(config.spill_directories, id));
  auto opened = DataDirectory::open(config);
  if (!opened) return opened.status();
  data_directory = std::move(*opened);
  shape.spill_sub_directories = data_directory->sub_directories();
  shape.read_only = data_directory->read_only() ? 1 : 0;
  return create_segment(file, shape, id, data_directory->directories());
}

Result<std::shared_ptr<Segment>> open_or_create_segment(
    const ShmFile& file, const segment::Shape& shape, const StoreConfig& config,
    std::unique_ptr<DataDirectory>& data_directory) {
  if (file.size() == 0) {
    auto created = create_for(file, shape, config, data_directory);
    if (!created) (void)remove_store(file);
    return created;
  }
  auto existing = Segment::open(file);
  if (existing.code() == Code::kNoStore) {  // Its coordinator died while starting or stopping.
    if (Status removed = remove_store(file); !removed) return removed;
  }
  if (!existing) return existing;
  // A request that its coordinator did not live to see; if `stop` still waits, it asks again.
  (*existing)->preamble.stop_requested = 0;
  if (Status adoptable = require_adoptable(**existing, config); !adoptable) return adoptable;
  if ((*existing)->shape.persistent == 0) return existing;
  auto adopted = DataDirectory::adopt(**existing, config);
  if (!adopted) return adopted.status();
  data_directory = std::move(*adopted);
  return existing;
}

}  // namespace

// The directories are recorded before they are made, so that no kill can leave one unrecorded.
Result<std::shared_ptr<Segment>> create_segment(const ShmFile& file, const segment::Shape& shape,
                                                const std::string& id,
                                                const std::vector<std::string>& directories) {
  if (const std::uint64_t length = segment::Layout(shape).total; length > os::file_size_limit()) {
    return Status(
        Code::kNoSpace,
        fmt::format("{} would be a sparse file of {}, and ulimit -f allows only {}; raise "
                    "that limit (in systemd, LimitFSIZE)",
                    file.name().path(), format_size(length), format_size(os::file_size_limit())));
  }
  const auto preamble = std::make_unique<Preamble>();
  if (Status described = preamble->describe(id, directories); !described) return described;
  if (::pwrite(file.fd(), preamble.get(), sizeof(Preamble), 0) != sizeof(Preamble)) {
    return os::system_error(ENOSPC, "cannot write " + file.name().path(),
                            "free some of /dev/shm or enlarge it (in Docker, --shm-size)");
  }
  const bool shared = shape.shared_with >= 0;
  if ((shared &&
       ::fchown(file.fd(), file.name().user, static_cast<gid_t>(shape.shared_with)) != 0) ||
      ::fchmod(file.fd(), shared ? 0660 : 0600) != 0) {
    const int error = errno;
    return os::system_error(error, "cannot share " + file.name().path(),
                            "give --share-with a group that you are in");
  }
  auto created = Segment::create(file, shape);
  if (created) store::initialize_metadata(**created);
  return created;
}

Result<ClaimedStore> claim_store(const StoreConfig& config) {
  const auto name = segment::StoreName::parse(config.store);
  if (!name) return name.status();
  if (name->user != ::geteuid()) {
    return Status(Code::kPermissionDenied,
                  "store " + name->text() + " is another user's, and only they can serve it");
  }
  const Result<segment::Shape> shape = shape_for(config);
  if (!shape) return shape.status();

  for (;;) {  // kNoStore means that the file was removed under us, or by us.
    const auto file = ShmFile::open_or_create(*name);
    if (!file) return file.status();
    auto lock = lock_for_serving(*file);
    if (lock.code() == Code::kNoStore || !file->linked()) continue;
    if (!lock) return lock.status();
    if (!lock->has_value()) return already_served(*file);
    if (awaits_upgrade(*file)) {
      if (Status upgraded = upgrade_store(*file, config); !upgraded) return upgraded;
      continue;  // The name now leads to a store like any other whose coordinator is dead.
    }
    std::unique_ptr<DataDirectory> data_directory;
    auto mapped = open_or_create_segment(*file, *shape, config, data_directory);
    if (mapped.code() == Code::kNoStore) continue;
    if (!mapped) return mapped.status();
    return ClaimedStore{*mapped,
                        {**mapped, segment::kCoordinatorSlot, std::move(**lock)},
                        (*mapped)->preamble.life == Life::kServing,
                        std::move(data_directory)};
  }
}

// One question for all slots, so that a worker cannot slip by as it hands over to a forked child.
bool has_workers(const ShmFile& file) {
  struct flock slots{};
  slots.l_type = F_WRLCK;
  slots.l_whence = SEEK_SET;
  slots.l_start = segment::kFirstWorkerSlot;
  slots.l_len = segment::kMaxWorkers;
  return ::fcntl(file.fd(), F_OFD_GETLK, &slots) != 0 || slots.l_type != F_UNLCK;
}

void mark_stopped(const ShmFile& file) {
  const Life stopped = Life::kStopped;
  [[maybe_unused]] const auto written =
      ::pwrite(file.fd(), &stopped, sizeof(stopped), offsetof(Preamble, life));
}

// The segment goes last: until then it tells the next start or stop what is left to remove.
Status remove_store(const ShmFile& file) {
  const auto preamble = read_preamble(file);
  if (preamble->magic == segment::kMagic) mark_stopped(file);
  const Status directories =
      remove_spill_directories(preamble->spill_directories(), preamble->id(), file.name().user);
  ::unlink(store::file_socket_path(file.name().user, *preamble).c_str());
  const Status unlinked = file.unlink();
  return unlinked ? directories : unlinked;
}

}  // namespace spillway::coordinator
