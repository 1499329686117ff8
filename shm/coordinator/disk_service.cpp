#include "shm/coordinator/disk_service.hpp"

#include <spdlog/spdlog.h>

#include "shm/store/blocks.hpp"
#include "shm/store/directory.hpp"
#include "shm/store/transit.hpp"

namespace spillway::coordinator {

using segment::Clock;
using store::Id;
using store::Locked;
using store::TransitStage;

Clock::time_point DiskService::Meter::start() {
  const auto now = Clock::now();
  if (under_way_++ == 0) counted_until_ = now;
  return now;
}

void DiskService::Meter::finish(Clock::time_point started, std::uint64_t blocks,
                                std::uint64_t bytes, bool succeeded) {
  const auto now = Clock::now();
  const auto since = [now](Clock::time_point then) {
    return static_cast<std::uint64_t>(std::chrono::nanoseconds(now - then).count());
  };
  --under_way_;
  traffic_.busy_ns.add(since(std::exchange(counted_until_, now)));
  if (!succeeded) return traffic_.errors.add();
  traffic_.blocks.add(blocks);
  traffic_.bytes.add(bytes);
  traffic_.latency.record(since(started));
}

DiskService::DiskService(const segment::Segment& segment, std::unique_ptr<iouring::SpillStore> disk)
    : segment_(segment),
      writes_(segment.control.statistics.disk.writes),
      reads_(segment.control.statistics.disk.reads),
      earlier_submissions_(segment.control.statistics.disk.write_submissions),
      disk_(std::move(disk)) {
  segment::store_text(segment.control.statistics.disk.backend, disk_->stats().backend);
  publish_statistics();
}

Status DiskService::exchange(store::Lock& lock, const segment::Patience& patience) {
  Status status;
  for (; status && !results_.empty(); status = lock.pace(patience)) {
    results_.front()(lock);
    results_.pop_front();
  }
  for (; status && !lock.control.discard_queue.empty(); status = lock.pace(patience))
    to_start_.emplace_back([this, at = *store::take_discard(lock)] { disk_->release(at); });
  for (; status && !lock.control.read_queue.empty(); status = lock.pace(patience))
    take_read(lock, store::take_read(lock));
  for (std::size_t cell = 0; status && cell < segment_.rows(segment::Table::kTransit); ++cell)
    take_transit(lock, cell);
  for (; status && !lock.control.write_queue.empty(); status = lock.pace(patience)) {
    // Counted before the queue empties, so that a report never shows a lull that is not there.
    lock.control.statistics.disk.pending_writes.set(writes_.under_way() + 1);
    take_write(lock, store::take_write(lock));
  }
  lock.control.statistics.disk.pending_writes.set(writes_.under_way());
  return status;
}

void DiskService::drive() {
  for (const auto& start : std::exchange(to_start_, {})) start();
  disk_->poll();
  publish_statistics();
}

void DiskService::take_write(Locked& locked, Id id) {
  const std::span bytes(segment_.read_only(segment_.keys[id].extent.start),
                        segment_.keys[id].extent.length());
  const std::uint64_t number = latest_write_[id] = ++write_count_;
  to_start_.emplace_back(
      [=, this, name = store::name_of(locked.segment, id), started = writes_.start()] {
        disk_->write(
            name, bytes, [=, this, size = bytes.size()](const Result<iouring::Location>& written) {
              writes_.finish(started, 1, size, written.ok());
              if (!written) note_failure(written.status(), true);
              const auto copy = written ? std::optional(*written) : std::nullopt;
              results_.emplace_back([=, this](Locked& books) {
                const auto latest = latest_write_.find(id);
                const bool is_latest = latest != latest_write_.end() && latest->second == number;
                if (is_latest) latest_write_.erase(latest);
                if (is_latest && books.entry(id).copy() == store::Copy::kWriting) {
                  store::finish_write(books, id, copy);
                } else if (copy) {
                  to_start_.emplace_back([=, this] { disk_->release(*copy); });
                }
              });
            });
      });
}

void DiskService::take_read(Locked& locked, Id id) {
  const std::span into(segment_.writable(segment_.keys[id].extent.start),
                       segment_.keys[id].extent.length());
  const iouring::Location from = store::disk_copy_of(locked.entry(id));
  to_start_.emplace_back([=, this, name = store::name_of(segment_, id), started = reads_.start()] {
    disk_->read(from, name, into.size(), 0, into, [=, this](const Status& read) {
      reads_.finish(started, 1, into.size(), read.ok());
      if (!read) note_failure(read, false);
      results_.emplace_back(
          [id, succeeded = read.ok()](Locked& books) { store::finish_read(books, id, succeeded); });
    });
  });
}

bool DiskService::is_in_transit(Id block) const {
  for (std::size_t cell = 0; cell < segment_.mapped_rows(segment::Table::kTransit); ++cell) {
    if (transit_under_way_[cell] && segment_.transit[cell].block == block) return true;
  }
  return false;
}

void DiskService::take_transit(Locked& locked, std::size_t cell) {
  if (transit_under_way_[cell]) return;
  const segment::TransitCell& request = segment_.transit[cell];
  const TransitStage stage = store::stage_of(request);
  if (stage == TransitStage::kOrphaned) return store::complete_transit(segment_, cell, {});
  if (stage != TransitStage::kSubmitted) return;

  using Op = segment::TransitCell::Op;
  const bool has_file = locked.entry(request.block).disk_file != 0;
  if (request.op == Op::kWriteWhole && has_file) {  // Our predecessor died before it could say so.
    return store::complete_transit(segment_, cell, {});
  }
  const bool needs_file = request.op == Op::kWriteFrame && !has_file;
  if (needs_file && is_in_transit(request.block)) return;  // Another frame is getting it one.
  transit_under_way_[cell] = true;
  if (request.op == Op::kRead) return take_transit_read(locked, cell);
  if (needs_file) return take_stream_start(cell);
  take_transit_write(locked, cell);
}

void DiskService::take_transit_read(Locked& locked, std::size_t cell) {
  const segment::TransitCell& request = segment_.transit[cell];
  const Id id = request.block;
  const std::uint64_t frame = request.frame;
  const std::uint64_t size = segment_.keys[id].extent.length();
  const std::span into = segment_.transit_buffer(cell).first(request.length);
  const iouring::Location from = store::disk_copy_of(locked.entry(id));
  to_start_.emplace_back([=, this, name = store::name_of(segment_, id), started = reads_.start()] {
    disk_->read(from, name, size, frame, into, [=, this](const Status& read) {
      reads_.finish(started, frame == 0 ? 1 : 0, into.size(), read.ok());
      if (read) return finish_transit(cell, read);
      note_failure(read, false);
      const bool lost = read.code() == Code::kCorrupt;
      const Status failure(
          read.code(),
          "cannot read block " + store::quoted(name) +
              (lost ? ", which is now removed so that it can be computed again: " : ": ") +
              read.message());
      finish_transit(cell, failure, [=](Locked& books) {
        if (lost && books.entry(id).phase() == store::Phase::kSealed)
          store::remove_block(books, id);
      });
    });
  });
}

// The file is entered in the books before any frame is written, and the cell then taken again.
void DiskService::take_stream_start(std::size_t cell) {
  const Id id = segment_.transit[cell].block;
  to_start_.emplace_back([=, this, name = store::name_of(segment_, id)] {
    const Result<iouring::Location> stream = disk_->begin_stream(name);
    if (!stream) {
      note_failure(stream.status(), true);
      return finish_transit(cell, stream.status());
    }
    results_.emplace_back([=, this, at = *stream](Locked& books) {
      transit_under_way_[cell] = false;
      if (store::stage_of(segment_.transit[cell]) == TransitStage::kSubmitted &&
          books.entry(id).disk_file == 0) {
        store::set_disk_copy(books, id, at);
      } else {
        to_start_.emplace_back([=, this] { disk_->release(at); });
      }
    });
  });
}

void DiskService::take_transit_write(Locked& locked, std::size_t cell) {
  const segment::TransitCell& request = segment_.transit[cell];
  const Id id = request.block;
  const std::uint64_t frame = request.frame;
  const bool whole = request.op == segment::TransitCell::Op::kWriteWhole;
  const std::span<const std::byte> bytes = segment_.transit_buffer(cell).first(request.length);
  const iouring::Location stream = store::disk_copy_of(locked.entry(id));
  to_start_.emplace_back([=, this, name = store::name_of(segment_, id), started = writes_.start()] {
    const auto done = [=, this](const Status& written) {
      writes_.finish(started, frame == 0 ? 1 : 0, bytes.size(), written.ok());
      if (!written) note_failure(written, true);
      finish_transit(cell, written);
    };
    if (!whole) return disk_->write_frame(stream, name, frame, bytes, done);
    disk_->write(name, bytes, [=, this](const Result<iouring::Location>& written) {
      if (written) {
        results_.emplace_back([=, this, at = *written](Locked& books) {
          if (store::stage_of(segment_.transit[cell]) == TransitStage::kSubmitted) {
            store::set_disk_copy(books, id, at);
          } else {
            to_start_.emplace_back([=, this] { disk_->release(at); });
          }
        });
      }
      done(written.status());
    });
  });
}

void DiskService::finish_transit(std::size_t cell, const Status& result, Entry enter) {
  results_.emplace_back([=, this, enter = std::move(enter)](Locked& books) {
    if (enter && store::stage_of(segment_.transit[cell]) == TransitStage::kSubmitted) enter(books);
    transit_under_way_[cell] = false;
    store::complete_transit(segment_, cell, result);
  });
}

void DiskService::note_failure(const Status& failure, bool writing) {
  segment::DiskStatistics& statistics = segment_.control.statistics.disk;
  if (writing) statistics.last_write_code = failure.code();
  segment::store_text(statistics.last_error, failure.message());
  if (Clock::now() < next_warning_) return;
  next_warning_ = Clock::now() + std::chrono::seconds(1);
  spdlog::error("{} failed: {}", writing ? "a spill" : "a restore", failure.message());
}

void DiskService::publish_statistics() {
  const iouring::SpillStats now = disk_->stats();
  segment::DiskStatistics& statistics = segment_.control.statistics.disk;
  // A wake-up alone is no progress, or workers would wait for a stalled disk for ever.
  if (std::exchange(ended_transfers_, now.ended_transfers) != now.ended_transfers ||
      now.used_bytes < statistics.used_bytes) {
    segment_.control.heartbeat.add();
  }
  statistics.direct.set(now.direct ? 1 : 0);
  statistics.used_bytes.set(now.used_bytes);
  statistics.limit_bytes.set(now.limit_bytes);
  statistics.write_submissions.set(earlier_submissions_ + now.write_submissions);
  statistics.failed_directories.set(now.failed_directories);
}

}  // namespace spillway::coordinator
