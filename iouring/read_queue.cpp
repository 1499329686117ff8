#include "iouring/read_queue.hpp"

#include <fcntl.h>

#include <algorithm>

#include "iouring/read/frames.hpp"

namespace spillway::iouring {
namespace {

using Jobs = std::ranges::subrange<std::deque<ReadRequest*>::iterator>;

// Starts all the reads at once, one for each run of neighbours.
void read_all_ahead(const SpillFile& file, const Jobs& jobs) {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  for (const ReadRequest* job : jobs) {
    if (!job->status) continue;
    if (job->location.offset > round_up(end, kPage) + kPage)
      read_ahead(file, std::exchange(begin, job->location.offset), end);
    end = job->location.offset + job->location.length;
  }
  read_ahead(file, begin, end);
}

void read_block(const SpillFile& file, ReadRequest& job) {
  for (std::uint64_t frame = 0; job.status && frame < frame_count(job.into.size()); ++frame) {
    const FramePlace place = locate_frame(job.location, job.name, job.into.size(), frame);
    job.status = read_frame(file, place, job.into.subspan(frame * kFrameSize, place.raw_size));
  }
}

}  // namespace

void ReadQueue::step() {
  if (waiting_.empty()) return;
  const std::uint32_t id = waiting_.front()->location.file;
  const auto is_elsewhere = [id](const ReadRequest* job) { return job->location.file != id; };
  const Jobs jobs(waiting_.begin(), std::ranges::find_if(waiting_, is_elsewhere));
  Result<os::Descriptor> fd = directories_.open_file(id, O_RDONLY);
  for (ReadRequest* job : jobs) {
    job->status = check_location(job->location, job->name, job->into.size());
    if (job->status) job->status = fd.status();
    events_.push_back({job, Event::Kind::kDone});
  }
  if (fd) {
    const SpillFile file = prepare_for_reading(std::move(*fd), directories_.path_of(id), false);
    read_all_ahead(file, jobs);
    for (ReadRequest* job : jobs) read_block(file, *job);
  }
  waiting_.erase(jobs.begin(), jobs.end());
}

}  // namespace spillway::iouring
