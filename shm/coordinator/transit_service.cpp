#include "shm/coordinator/transit_service.hpp"

#include <algorithm>

#include "shm/store/blocks.hpp"
#include "shm/store/directory.hpp"
#include "shm/store/jobs.hpp"
#include "shm/store/transit.hpp"

namespace spillway::coordinator {

using segment::TransitCell;

bool TransitService::is_awaited(std::size_t cell) const {
  return store::stage_of(segment_.transit[cell]) == store::TransitStage::kSubmitted;
}

bool TransitService::is_in_transit(store::Id block) const {
  for (std::size_t cell = 0; cell < segment_.mapped_rows(segment::Table::kTransit); ++cell) {
    if (work_[cell].state != State::kIdle && segment_.transit[cell].parts[0].block == block)
      return true;
  }
  return false;
}

std::uint32_t TransitService::take(store::Locked& locked, std::size_t cell) {
  if (work_[cell].state == State::kHasFile) enter_stream_file(locked, cell);
  if (work_[cell].state != State::kIdle) return 0;
  const TransitCell& request = segment_.transit[cell];
  const store::TransitStage stage = store::stage_of(request);
  if (stage == store::TransitStage::kOrphaned) complete(cell, {});
  if (stage != store::TransitStage::kSubmitted) return 0;
  const std::uint32_t count = request.part_count;
  if (request.op == TransitCell::Op::kRead) {
    take_read(locked, cell);
  } else {
    take_write(locked, cell);
  }
  return count;
}

void TransitService::take_read(store::Locked& locked, std::size_t cell) {
  const TransitCell& request = segment_.transit[cell];
  ReadBatch& batch = reads_.open(cell);
  for (const TransitCell::Part& part : std::span(request.parts).first(request.part_count)) {
    iouring::ReadRequest& read = batch.add(segment_, part.block);
    read.location = store::disk_copy_of(locked.entry(part.block));
    read.block_size = segment_.keys[part.block].extent.length();
    read.first_frame = part.frame;
    read.into = segment_.transit_buffer(cell).subspan(part.offset, part.length);
  }
  work_[cell].state = State::kInBatch;
}

void TransitService::take_write(store::Locked& locked, std::size_t cell) {
  const TransitCell::Part& part = segment_.transit[cell].parts[0];
  const bool whole = segment_.transit[cell].op == TransitCell::Op::kWriteWhole;
  const bool has_file = locked.entry(part.block).disk_file != 0;
  if (whole && has_file) return complete(cell, {});  // Our predecessor died before it could say so.
  if (!whole && !has_file) {
    if (is_in_transit(part.block)) return;  // Another frame is getting it one.
    work_[cell].state = State::kNeedsFile;
    work_[cell].name = store::name_of(segment_, part.block);
    return;
  }
  iouring::WriteRequest& write = writes_.open(cell).add(segment_, part.block);
  write.bytes = segment_.transit_buffer(cell).first(part.length);
  if (!whole) {
    write.location = store::disk_copy_of(locked.entry(part.block));
    write.stream_frame = part.frame;
  }
  work_[cell].state = State::kInBatch;
}

bool TransitService::create_stream_files(iouring::SpillStore& disk) {
  bool any = false;
  for (Work& work : std::span(work_).first(segment_.mapped_rows(segment::Table::kTransit))) {
    if (work.state != State::kNeedsFile) continue;
    work.file = disk.begin_stream(work.name);
    if (!work.file) writes_.note_failure(work.file.status());
    work.state = State::kHasFile;
    any = true;
  }
  return any;
}

void TransitService::enter_stream_file(store::Locked& locked, std::size_t cell) {
  Work& work = work_[cell];
  if (!work.file) return complete(cell, work.file.status());
  work.state = State::kIdle;
  const store::Id id = segment_.transit[cell].parts[0].block;
  if (is_awaited(cell) && locked.entry(id).disk_file == 0) {
    store::set_disk_copy(locked, id, *work.file);
  } else {
    unwanted_.push_back(*work.file);
  }
}

void TransitService::answer(store::Locked& locked, const WriteBatch& batch) {
  const WriteBatch::Job& job = batch.jobs.front();
  if (job.request.status && !job.request.stream_frame) {
    if (is_awaited(*batch.cell)) {
      store::set_disk_copy(locked, job.block, job.request.location);
    } else {
      unwanted_.push_back(job.request.location);
    }
  }
  complete(*batch.cell, job.request.status);
}

void TransitService::answer(store::Locked& locked, const ReadBatch& batch) {
  const std::size_t cell = *batch.cell;
  Status first_failure;
  for (std::size_t index = 0; index < batch.jobs.size(); ++index) {
    const ReadBatch::Job& job = batch.jobs[index];
    const Status& read = job.request.status;
    segment_.transit[cell].parts[index].succeeded = read.ok();
    if (read) continue;
    const bool lost = read.code() == Code::kCorrupt;
    if (lost && is_awaited(cell) && locked.entry(job.block).phase() == store::Phase::kSealed)
      store::remove_block(locked, job.block);
    if (!first_failure) continue;
    first_failure = {
        read.code(),
        "cannot read block " + store::quoted(job.request.name) +
            (lost ? ", which is now removed so that it can be computed again: " : ": ") +
            read.message()};
  }
  complete(cell, first_failure);
}

void TransitService::complete(std::size_t cell, const Status& result) {
  work_[cell].state = State::kIdle;
  store::complete_transit(segment_, cell, result);
}

}  // namespace spillway::coordinator
