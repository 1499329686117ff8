#include "run_sorter.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "merge.hpp"

namespace sorting {
namespace {

// Small enough for several to fit in a worker's share, and for sorting one to stay in the cache.
std::uint64_t page_size_for(const spillway::Client& client, std::uint64_t workers) {
  const spillway::StoreReport store = client.report().value();
  const std::uint64_t pool = store.on_heap.unified ? store.on_heap.unified : store.off_heap.unified;
  return std::clamp(std::bit_floor(pool / workers / 8), 64 * spillway::kKiB, 2 * spillway::kMiB);
}

}  // namespace

// A task is a claim to a fair share of execution memory. A consumer is a part of a task that can
// give memory back: when one of its requests falls short, the store calls it back to spill.
//
// Waiting for ever cannot deadlock. A task waits only while others hold more than their share, and
// those spill on their next request, or finish. No worker waits for a block while it holds a page.
RunSorter::RunSorter(spillway::Client client, std::uint32_t slice, std::vector<std::string> ranges)
    : client_(std::move(client)),
      slice_(slice),
      ranges_(std::move(ranges)),
      page_size_(page_size_for(client_, ranges_.size())),
      task_(client_.start_task().value()),
      consumer_(task_
                    .add_consumer([this](std::uint64_t /*wanted*/) { return spill(); },
                                  {.wait = spillway::kForever})
                    .value()) {}

void RunSorter::add(std::string_view line) {
  if (Chunk::space_for(line) > page_size_) {  // Too long for any page, and sorted as it is.
    RunWriter run(client_, next_run_for(line));
    run.add(line);
    runs_.push_back(run.seal());
    return;
  }
  if (chunks_.empty() || !chunks_.back().has_room_for(line)) add_chunk();
  chunks_.back().add(line);
}

void RunSorter::add_chunk() {
  // This may evict cached runs, wait for other workers, or call spill().
  spillway::Result<spillway::Page> page = consumer_.allocate(page_size_);
  if (page.code() == spillway::Code::kNoMemory) {
    // Blocks that are being written cannot be evicted, and for now they fill the pool.
    publish_chunks();
    spare_page_.resize(page_size_);
    chunks_.emplace_back(spare_page_);
    return;
  }
  pages_.push_back(std::move(page).value());
  chunks_.emplace_back(pages_.back().bytes());
}

spillway::Status RunSorter::spill() {
  try {
    publish_chunks();
    return {};
  } catch (const spillway::Error& error) {
    return error.status();  // allocate() then fails with it.
  }
}

void RunSorter::publish_chunks() {
  for (Chunk& chunk : chunks_) chunk.sort();
  Merge<Chunk> lines(chunks_);
  while (!lines.done()) {
    const Run next = next_run_for(lines.front().text);
    const bool is_last = next.range + 1 == ranges_.size();
    const Line limit(is_last ? std::string_view() : ranges_[next.range + 1]);
    RunWriter run(client_, next);
    for (; !lines.done() && (is_last || lines.front() < limit); lines.pop()) {
      run.add(lines.front().text);
    }
    runs_.push_back(run.seal());
  }
  chunks_.clear();
  pages_.clear();  // Destroying a page gives it back to the pool.
}

Run RunSorter::next_run_for(std::string_view line) const {
  const auto range = std::upper_bound(ranges_.begin(), ranges_.end(), line) - ranges_.begin() - 1;
  return {.slice = slice_, .range = static_cast<std::uint32_t>(range), .number = runs_.size()};
}

std::vector<Run> RunSorter::finish() {
  publish_chunks();
  return std::move(runs_);
}

}  // namespace sorting
