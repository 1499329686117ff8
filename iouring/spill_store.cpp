#include "iouring/spill_store.hpp"

#include <unordered_set>

#include "iouring/files/durability.hpp"
#include "iouring/probe.hpp"
#include "iouring/writer.hpp"
#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

Result<bool> can_write_directly(const SpillStore::Setup& setup, const Fence& fence) {
  if (setup.options.mode == SpillMode::kBuffered) return false;
  for (std::size_t directory = 0; directory < fence.files().size(); ++directory) {
    const Result<os::Descriptor>& file = fence.files()[directory];
    const Status direct =
        file ? check_direct_io(file->get(), setup.directories[directory]).status() : Status();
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
  auto ring = make_uring_device(fence.descriptors(), setup.warn);
  if (ring) return ring;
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
  DiskStore(const Setup& setup, Directories directories, Fence fence, bool direct,
            std::unique_ptr<Device> device)
      : directories_(std::move(directories)),
        backend_(device->name()),
        direct_(direct),
        read_only_(setup.read_only),
        durability_(directories_, files_, setup.options.sync),
        writer_(setup, directories_, files_, std::move(fence), direct, std::move(device)) {}

  Status start(const Setup& setup) {
    if (read_only_) {
      for (const Directories::Found& file : directories_.scan()) unadopted_bytes_ += file.allocated;
    }
    Status started = writer_.start(setup);
    if (started) poll();
    return started;
  }

  void write(WriteRequest& request) override {
    if (read_only_) {
      request.status = os::io_error(EROFS, "cannot write to " + directories_.root_path(0));
    } else if (request.stream_frame && !files_.hold(request.location.file)) {
      request.status = {Code::kIo, directories_.missing(request.location.file).message()};
    } else {
      return orders_.writes.push_back(&request);
    }
    request.finish();
  }

  void hurry(WriteRequest& request) override {
    orders_.hurried.push_back(&request);
    forget_shortfall();
  }

  void release(const Location& location) override {
    files_.release(location);
    forget_shortfall();
  }
  std::uint64_t size_of(const Location& location) const override {
    return files_.size_of(location);
  }

  std::uint64_t shortfall() const override { return state_.shortfall; }
  void refuse_for_lack_of_room() override {
    if (state_.shortfall == 0) return;
    orders_.refused_shortfall = state_.shortfall;
    forget_shortfall();
  }

  Status make_durable(std::span<const std::uint32_t> files) override {
    return durability_.make_durable(files);
  }
  bool has_failed_to_sync(std::uint32_t file) override { return durability_.has_failed(file); }
  Status write_again(std::uint32_t file, const std::function<void()>& on_progress) override {
    return durability_.write_again(file, on_progress);
  }

  Result<SpillFile> open_for_reading(std::uint32_t file, bool direct) const override {
    return directories_.open_for_reading(file, direct);
  }

  bool is_lost(std::uint32_t file) const override { return files_.is_lost(file); }
  void note_lost(std::uint32_t file) override { files_.note_lost(file); }
  bool has_thin_packs() const override { return files_.has_thin_packs(); }
  void reconsider_packs() override { files_.reconsider_packs(); }
  void set_pack_size(std::uint64_t bytes) override { writer_.set_pack_size(bytes); }
  void set_limit(std::uint64_t bytes) override {
    orders_.limit = bytes;
    forget_shortfall();
  }

  bool was_taken_as_thin(std::uint32_t file) const override {
    return files_.was_taken_as_thin(file);
  }

  Round begin_round(const RepackingNeed& need) override {
    // Packs from before the limit was lowered can be emptied only by passing it, one at a time.
    const bool may_overdraw =
        need.at_rest && (files_.used_bytes() <= state_.limit_bytes || !files_.has_stranded_pack());
    SpillFiles::Room room = state_.room_to_repack;
    if (!may_overdraw) room.for_one_pack = 0;
    Round round = files_.begin_round(need, state_.shortfall, room);
    if (!round.packs.empty()) forget_shortfall();
    return round;
  }
  void end_round() override {
    files_.end_round();
    forget_shortfall();
  }

  void poll() override {
    state_ = writer_.exchange(orders_, events_);
    for (const auto& [request, kind] : events_) {
      if (kind == Event::Kind::kFrameStarted) ++request->counts->frames_started;
      if (kind == Event::Kind::kFrameEnded) ++request->counts->frames_ended;
      if (kind == Event::Kind::kDone) request->finish();
    }
    events_.clear();
  }

  int event_fd() const override { return writer_.event_fd(); }

  SpillStats stats() const override {
    // First, or space that returns meanwhile would be neither back nor on its way.
    const bool reclaiming = files_.next_dead_file().has_value();
    return {.backend = backend_,
            .direct = direct_,
            .used_bytes = files_.used_bytes() + unadopted_bytes_,
            .copy_bytes = files_.copy_bytes(),
            .dead_bytes = files_.dead_bytes(),
            .write_submissions = state_.write_submissions,
            .failed_directories = state_.failed_directories,
            .ended_writes = state_.ended_writes,
            .lost_files = files_.lost_files(),
            .reclaiming = reclaiming};
  }
  std::uint64_t limit_bytes() const override { return state_.limit_bytes; }

 private:
  // Until the writer has looked at the files again.
  void forget_shortfall() {
    state_.shortfall = 0;
    ++orders_.revision;
  }

  Directories directories_;
  const std::string_view backend_;
  const bool direct_;
  const bool read_only_;
  std::uint64_t unadopted_bytes_ = 0;
  SpillFiles files_;
  Durability durability_;
  WriterThread::Orders orders_;
  WriterThread::State state_;
  std::vector<Event> events_;
  WriterThread writer_;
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
  const Result<bool> direct = can_write_directly(setup, *fence);
  if (!direct) return direct.status();
  auto device = choose_device(setup, *fence);
  if (!device) return device.status();
  if (setup.options.wrap_device) *device = setup.options.wrap_device(std::move(*device));

  auto store = std::make_unique<DiskStore>(setup, std::move(*directories), std::move(*fence),
                                           *direct, std::move(*device));
  if (Status started = store->start(setup); !started) return started;
  return std::unique_ptr<SpillStore>(std::move(store));
}

}  // namespace spillway::iouring
