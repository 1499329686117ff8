#include "iouring/spill_store.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "iouring/files/durability.hpp"
#include "iouring/files/fence.hpp"
#include "iouring/files/patrol.hpp"
#include "iouring/probe.hpp"
#include "iouring/read_queue.hpp"
#include "iouring/write_queue.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

struct Mode {
  bool direct = false;
  std::uint64_t read_unit = kSector;
};

Result<Mode> choose_mode(const SpillStore::Setup& setup, const Fence& fence) {
  if (setup.options.mode == SpillMode::kBuffered) return Mode();
  Mode mode{.direct = true};
  for (std::size_t directory = 0; directory < fence.files().size(); ++directory) {
    const Result<os::Descriptor>& file = fence.files()[directory];
    const Result<std::uint64_t> alignment =
        file ? check_direct_io(file->get(), setup.directories[directory]) : kPage;
    if (alignment) {
      mode.read_unit = std::max(mode.read_unit, *alignment);
      continue;
    }
    if (setup.options.mode == SpillMode::kDirect) {
      return Status(Code::kIo,
                    alignment.message() + "; use --spill-mode buffered or another --spill-dir");
    }
    setup.warn(alignment.message() + "; spilling through the page cache instead");
    return Mode();
  }
  return mode;
}

Result<std::unique_ptr<Device>> choose_device(const SpillStore::Setup& setup, const Fence& fence) {
  if (setup.options.backend == Backend::kThreads) return make_thread_device();
  auto ring = make_uring_device(fence.descriptors());
  if (ring) return with_standby_thread(std::move(*ring), setup.warn);
  if (setup.options.backend == Backend::kUring) {
    return Status(Code::kIo, ring.message() + "; allow it, or use --io threads");
  }
  setup.warn(ring.message() + "; spilling with threads instead");
  return make_thread_device();
}

// Only if no wanted file could be in them: otherwise they are taken to be unmounted.
void replace_absent_directories(const SpillStore::Setup& setup, Directories& directories) {
  if (!setup.restore_directory || !directories.any_away()) return;
  std::unordered_set<std::uint32_t> present{0};
  for (const Directories::Found& found : directories.scan()) present.insert(found.file);
  for (const Location& copy : setup.live) {
    if (!present.contains(copy.file)) return;
  }
  for (std::size_t directory = 0; directory < directories.count(); ++directory) {
    if (!directories.require_present(directory) && setup.restore_directory(directory))
      (void)directories.reopen(directory);
  }
}

class DiskStore final : public SpillStore {
 public:
  // `bare` is what `device` wraps, or the same.
  DiskStore(const Setup& setup, Directories directories, Fence fence, Mode mode,
            std::unique_ptr<Device> device, Device& bare)
      : directories_(std::move(directories)),
        fence_(std::move(fence)),
        direct_(mode.direct),
        read_only_(setup.read_only),
        durability_(directories_, setup.options.sync),
        open_(directories_, lookups_, direct_),
        files_(directories_, open_, reclaimer_, setup.warn),
        pool_(std::move(device), mode.read_unit),
        watcher_(pool_.device().event_fd()),
        lookups_(pool_.device().event_fd()),
        changes_(pool_.device().event_fd()),
        reclaimer_(directories_, pool_.device().event_fd()),
        volumes_(directories_, files_, reclaimer_, lookups_, setup.options.limit, setup.warn),
        maker_({directories_, fence_, bare, watcher_, files_, open_, changes_}, direct_,
               setup.restore_directory),
        patrol_(directories_, watcher_, files_, maker_, volumes_, lookups_, setup.warn),
        reads_(directories_, files_, pool_),
        writes_(directories_, files_, volumes_, maker_, pool_, setup.options.compress) {}

  ~DiskStore() override { changes_.stop(); }

  Status start(const Setup& setup) {
    Status started = reclaimer_.start();
    if (started) started = lookups_.start("spill-open");
    if (started) started = changes_.start("spill-create");
    // It adopts no file, so it has none to give back or repack.
    if (read_only_) {
      for (const Directories::Found& file : directories_.scan()) unadopted_bytes_ += file.allocated;
      volumes_.measure_at_start();
      return started;
    }
    if (started && setup.restore_directory) started = watcher_.start();
    if (!started) return started;
    for (std::size_t directory = 0; directory < directories_.count(); ++directory) {
      watcher_.watch(directories_.root_path(directory));
      if (const Status writable = check_writable(directory); !writable) {
        volumes_.set_aside(directory, writable);
        if (volumes_.count_aside() == directories_.count()) setup.warn(writable.message());
      }
    }
    const std::vector<Directories::Found> found = directories_.scan();
    std::set<HashedPlace> places;
    for (const Directories::Found& file : found) places.insert(directories_.place_of(file.file));
    for (const HashedPlace& place : places)
      watcher_.watch(directories_.root_path(place.directory) + "/" + place.sub_directory);
    files_.adopt(setup.live, found);
    volumes_.measure_at_start();
    patrol_.start();
    return {};
  }

  void write(WriteRequest& request) override {
    if (!read_only_) return writes_.write(request);
    request.status = os::io_error(EROFS, "cannot write to " + directories_.root_path(0));
    request.finish();
  }
  void read(ReadRequest& request) override { reads_.read(request); }

  void release(const Location& location) override { files_.release(location); }
  std::uint64_t size_of(const Location& location) const override {
    return files_.size_of(location);
  }

  std::uint64_t shortfall() const override { return writes_.shortfall(); }
  void refuse_for_lack_of_room() override { writes_.refuse_for_lack_of_room(); }

  Status make_durable(std::span<const std::uint32_t> files) override {
    return durability_.make_durable(files);
  }
  bool has_failed_to_sync(std::uint32_t file) override { return durability_.has_failed(file); }
  Status write_again(std::uint32_t file, const std::function<void()>& on_progress) override {
    return durability_.write_again(file, on_progress);
  }

  bool is_lost(std::uint32_t file) const override { return files_.is_lost(file); }
  void note_lost(std::uint32_t file) override { files_.note_lost(file); }
  bool has_thin_packs() const override { return files_.has_thin_packs(); }
  void reconsider_packs() override { files_.reconsider_packs(); }
  void set_pack_size(std::uint64_t bytes) override { writes_.set_pack_size(bytes); }
  void hurry_reclaiming(bool hurried) override { reclaimer_.hurry(hurried); }

  bool was_taken_as_thin(std::uint32_t file) const override {
    return files_.was_taken_as_thin(file);
  }

  std::vector<ThinPack> take_thin_packs(std::uint64_t most_bytes) override {
    std::vector<ThinPack> packs = files_.take_thin_packs(most_bytes);
    for (const ThinPack& pack : packs) writes_.close_pack(pack.file);
    return packs;
  }

  void poll() override {
    eventfd_t signals = 0;
    eventfd_read(event_fd(), &signals);
    for (const std::uint32_t file : durability_.take_unsound()) files_.note_lost(file);
    pool_.reap();
    files_.collect_reclaimed();
    lookups_.collect();
    changes_.collect();
    while (reads_.dispatch()) pool_.submit();
    // The disk starts on the first writes while the later ones are hashed.
    while (writes_.dispatch()) pool_.submit();
    pool_.submit();
    if (!read_only_) patrol_.poll();
    volumes_.measure_now_and_then(pool_.bytes_being_written());
  }

  int event_fd() const override { return pool_.device().event_fd(); }

  SpillStats stats() const override {
    return {.backend = pool_.device().name(),
            .direct = direct_,
            .used_bytes = files_.used_bytes() + unadopted_bytes_,
            .copy_bytes = files_.copy_bytes(),
            .write_submissions = pool_.write_submissions(),
            .failed_directories = volumes_.count_aside(),
            .ended_transfers = pool_.ended_transfers(),
            .ended_writes = pool_.ended_writes(),
            .lost_files = files_.lost_files(),
            .reclaiming = reclaimer_.is_at_work()};
  }
  std::uint64_t limit_bytes() const override { return volumes_.limit_bytes(); }

 private:
  Status check_writable(std::size_t directory) const {
    const Result<os::Descriptor>& file = fence_.files()[directory];
    if (!file || (fcntl(file->get(), F_GETFL) & O_ACCMODE) != O_RDONLY) return file.status();
    return os::io_error(EROFS, "cannot write to " + directories_.root_path(directory));
  }

  // Destroyed from the bottom up: the threads before the device whose eventfd they signal, and the
  // device, which waits for its I/O, before the files are closed and the fence is lifted.
  Directories directories_;
  Fence fence_;
  const bool direct_;
  const bool read_only_;
  std::uint64_t unadopted_bytes_ = 0;
  Durability durability_;
  OpenFiles open_;
  SpillFiles files_;
  TransferPool pool_;
  Watcher watcher_;
  Errands lookups_;  // These only read a volume, so they go on while it is frozen.
  Errands changes_;
  Reclaimer reclaimer_;
  Volumes volumes_;
  FileMaker maker_;
  Patrol patrol_;
  ReadQueue reads_;
  WriteQueue writes_;
};

}  // namespace

Result<std::unique_ptr<SpillStore>> SpillStore::open(Setup setup) {
  if (!setup.warn) setup.warn = [](std::string_view) {};
  auto directories =
      Directories::open(setup.directories, setup.options.sub_directories, setup.share_with);
  if (!directories) return directories.status();
  if (!setup.read_only) replace_absent_directories(setup, *directories);
  auto fence = setup.read_only ? Result<Fence>(Fence())
                               : Fence::take(*directories, setup.fence_timeout, setup.held_fence);
  if (!fence) return fence.status();
  const Result<Mode> mode = choose_mode(setup, *fence);
  if (!mode) return mode.status();
  auto device = choose_device(setup, *fence);
  if (!device) return device.status();
  Device& bare = **device;
  if (setup.options.wrap_device) *device = setup.options.wrap_device(std::move(*device));

  auto store = std::make_unique<DiskStore>(setup, std::move(*directories), std::move(*fence), *mode,
                                           std::move(*device), bare);
  if (Status started = store->start(setup); !started) return started;
  return std::unique_ptr<SpillStore>(std::move(store));
}

}  // namespace spillway::iouring
