#include "iouring/spill_store.hpp"

#include <sys/eventfd.h>

#include "iouring/files/durability.hpp"
#include "iouring/files/fence.hpp"
#include "iouring/probe.hpp"
#include "iouring/read_queue.hpp"
#include "iouring/write_queue.hpp"
#include "shm/os/descriptor.hpp"

namespace spillway::iouring {
namespace {

Result<bool> choose_direct(const SpillStore::Setup& setup, const Fence& fence) {
  if (setup.options.mode == SpillMode::kBuffered) return false;
  for (std::size_t directory = 0; directory < fence.files().size(); ++directory) {
    const Result<os::Descriptor>& file = fence.files()[directory];
    const Status direct =
        file ? check_direct_io(file->get(), setup.directories[directory]) : Status();
    if (direct) continue;
    if (setup.options.mode == SpillMode::kDirect) {
      return Status(Code::kIo,
                    direct.message() + "; use --spill-mode buffered or another --spill-dir");
    }
    setup.warn(direct.message() + "; spilling through the page cache instead");
    return false;
  }
  return true;
}

Result<std::unique_ptr<Device>> choose_device(const SpillStore::Setup& setup, const Fence& fence) {
  if (setup.options.backend == Backend::kThreads) return make_thread_device();
  auto ring = make_uring_device(fence.descriptors());
  if (ring) return ring;
  if (setup.options.backend == Backend::kUring) {
    return Status(Code::kIo, ring.message() + "; allow it, or use --io threads");
  }
  setup.warn(ring.message() + "; spilling with threads instead");
  return make_thread_device();
}

class DiskStore final : public SpillStore {
 public:
  DiskStore(const Setup& setup, Directories directories, Fence fence, bool direct,
            std::unique_ptr<Device> device)
      : directories_(std::move(directories)),
        fence_(std::move(fence)),
        direct_(direct),
        durability_(directories_, setup.options.sync),
        files_(directories_, reclaimer_, direct, setup.warn),
        pool_(std::move(device)),
        reclaimer_(directories_, pool_.device().event_fd()),
        volumes_(directories_, files_, setup.options.limit, setup.warn),
        reads_(directories_, files_, pool_),
        writes_(directories_, files_, volumes_, reclaimer_, pool_, setup.options.compress) {}

  Status start(std::span<const Location> live, std::span<const Directories::Found> found) {
    if (Status started = reclaimer_.start(); !started) return started;
    for (std::size_t directory = 0; directory < directories_.count(); ++directory) {
      const Result<os::Descriptor>& file = fence_.files()[directory];
      if (!file) volumes_.set_aside(directory, file.status());
    }
    files_.adopt(live, found);
    return {};
  }

  void write(WriteRequest& request) override { writes_.write(request); }
  void read(ReadRequest& request) override { reads_.read(request); }

  Result<Location> begin_stream(std::string_view name) override {
    return writes_.begin_stream(name);
  }

  void release(const Location& location) override { files_.release(location); }

  std::uint64_t shortfall() const override { return writes_.shortfall(); }
  void refuse_for_lack_of_room() override { writes_.refuse_for_lack_of_room(); }

  Status make_durable(std::span<const std::uint32_t> files) override {
    return durability_.make_durable(files);
  }

  void poll() override {
    eventfd_t signals = 0;
    eventfd_read(event_fd(), &signals);
    pool_.reap();
    files_.collect_reclaimed();
    reads_.dispatch();
    // The disk starts on the first writes while the later ones are hashed.
    while (writes_.dispatch()) pool_.submit();
    pool_.submit();
  }

  int event_fd() const override { return pool_.device().event_fd(); }

  SpillStats stats() const override {
    return {.backend = pool_.device().name(),
            .direct = direct_,
            .used_bytes = files_.used_bytes(),
            .write_submissions = pool_.write_submissions(),
            .failed_directories = volumes_.count_aside(),
            .ended_transfers = pool_.ended_transfers()};
  }
  std::uint64_t limit_bytes() const override { return volumes_.limit_bytes(); }

 private:
  // Destroyed from the bottom up: the reclaimer before the device whose eventfd it signals, and
  // the device, which waits for its I/O, before the files are closed and the fence is lifted.
  const Directories directories_;
  const Fence fence_;
  const bool direct_;
  Durability durability_;
  SpillFiles files_;
  TransferPool pool_;
  Reclaimer reclaimer_;
  Volumes volumes_;
  ReadQueue reads_;
  WriteQueue writes_;
};

}  // namespace

Result<std::unique_ptr<SpillStore>> SpillStore::open(Setup setup) {
  if (!setup.warn) setup.warn = [](std::string_view) {};
  auto directories =
      Directories::open(setup.directories, setup.options.sub_directories, setup.share_with);
  if (!directories) return directories.status();
  auto fence = Fence::take(*directories, setup.fence_timeout);
  if (!fence) return fence.status();
  const auto direct = choose_direct(setup, *fence);
  if (!direct) return direct.status();
  auto device = choose_device(setup, *fence);
  if (!device) return device.status();
  if (setup.options.wrap_device) *device = setup.options.wrap_device(std::move(*device));

  const std::vector<Directories::Found> found = directories->scan();
  auto store = std::make_unique<DiskStore>(setup, std::move(*directories), std::move(*fence),
                                           *direct, std::move(*device));
  if (Status started = store->start(setup.live, found); !started) return started;
  return std::unique_ptr<SpillStore>(std::move(store));
}

}  // namespace spillway::iouring
