#include "shm/coordinator/transit_service.hpp"

#include <algorithm>

#include "iouring/format/page.hpp"
#include "shm/store/directory.hpp"
#include "shm/store/groups.hpp"
#include "shm/store/jobs.hpp"
#include "shm/store/transit.hpp"

namespace spillway::coordinator {

using segment::TransitCell;

bool TransitService::is_awaited(std::size_t cell) const {
  return store::stage_of(segment_.transit[cell]) == store::TransitStage::kSubmitted;
}

bool TransitService::any_cell_of(store::Id block, State state) const {
  for (std::size_t cell = 0; cell < segment_.mapped_rows(segment::Table::kTransit); ++cell) {
    if (work_[cell].state == state && segment_.transit[cell].parts[0].block == block) return true;
  }
  return false;
}

std::uint32_t TransitService::take(store::Locked& locked, std::size_t cell) {
  if (work_[cell].state != State::kIdle) return 0;
  const TransitCell& request = segment_.transit[cell];
  const store::TransitStage stage = store::stage_of(request);
  if (stage == store::TransitStage::kOrphaned) complete(cell, {});
  if (stage != store::TransitStage::kSubmitted) return 0;
  const std::uint32_t count = request.part_count;
  take_write(locked, cell);
  return count;
}

void TransitService::take_write(store::Locked& locked, std::size_t cell) {
  const TransitCell::Part& part = segment_.transit[cell].parts[0];
  const bool whole = segment_.transit[cell].op == TransitCell::Op::kWriteWhole;
  const std::uint32_t file = locked.entry(part.block).disk_file;
  if (whole && file != 0) return complete(cell, {});  // Our predecessor died before it said so.
  Work& work = work_[cell];
  const bool needs_file = !whole && (file == 0 || file == work.failed_file);
  if (!whole && any_cell_of(part.block, State::kMakingFile)) return;
  if (needs_file && any_cell_of(part.block, State::kInBatch)) return;  // A copy must have them all.
  if (!needs_file && !budget_.admits(part.length + iouring::kPage)) return;

  WriteBatch& batch = writes_.open(cell);
  iouring::WriteRequest& write = batch.add(segment_, part.block);
  if (file != 0) write.location = store::disk_copy_of(locked.entry(part.block));
  work.state = needs_file ? State::kMakingFile : State::kInBatch;
  if (needs_file) {
    work.failed_file = file;
    write.begins_stream = true;
    batch.is_traffic = false;
    return;
  }
  write.bytes = segment_.transit_buffer(cell).first(part.length);
  if (!whole) write.stream_frame = part.frame;
}

void TransitService::enter_stream_file(store::Locked& locked, std::size_t cell,
                                       const WriteBatch::Job& job) {
  Work& work = work_[cell];
  const bool moves = work.failed_file != 0;
  if (!job.request.status) {
    if (!moves) writes_.note_failure(job.request.status);
    return complete(cell, moves ? work.failure : job.request.status);
  }
  work.state = State::kIdle;
  if (!is_awaited(cell) || locked.entry(job.block).disk_file != work.failed_file)
    return unwanted_.push_back(job.request.location);
  if (moves) unwanted_.push_back(store::disk_copy_of(locked.entry(job.block)));
  store::set_disk_copy(locked, job.block, job.request.location);
}

bool TransitService::may_move_stream(std::size_t cell, const iouring::WriteRequest& failed) const {
  const bool disk_failed =
      failed.status.code() == Code::kIo || failed.status.code() == Code::kNoSpace;
  return failed.stream_frame && disk_failed &&
         work_[cell].failures + 1U < segment_.preamble.spill_directories().size();
}

void TransitService::answer(store::Locked& locked, const WriteBatch& batch) {
  const std::size_t cell = *batch.cell;
  const WriteBatch::Job& job = batch.jobs.front();
  if (job.request.begins_stream) return enter_stream_file(locked, cell, job);
  if (may_move_stream(cell, job.request)) {
    Work& work = work_[cell];
    work.state = State::kIdle;
    ++work.failures;
    work.failed_file = job.request.location.file;
    work.failure = job.request.status;
    return;
  }
  if (job.request.status && !job.request.stream_frame) {
    if (is_awaited(cell)) {
      store::set_disk_copy(locked, job.block, job.request.location);
    } else {
      unwanted_.push_back(job.request.location);
    }
  }
  complete(cell, job.request.status);
}

void TransitService::complete(std::size_t cell, const Status& result) {
  store::complete_transit(segment_, cell, result);
  work_[cell] = {};
}

}  // namespace spillway::coordinator
