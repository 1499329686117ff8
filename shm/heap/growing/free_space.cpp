#include "shm/heap/growing/free_space.hpp"

#include <algorithm>
#include <iterator>

namespace spillway::heap {
namespace {

constexpr std::uint64_t kRunUnit = kKiB;

}  // namespace

Region::Shape FreeSpace::Request::shape() const {
  if (is_run()) return {kChunk, kChunk, Slab::kMetadataOfChunk};
  return {round_up(size, system_page()), alignment};
}

FreeSpace::FreeSpace(std::uint64_t pool_size)
    : most_slack_(std::clamp(pool_size / 16, kChunk, 32 * kMiB)),
      least_slack_(std::min(most_slack_, 2 * kChunk)),
      slack_(least_slack_) {}

std::byte* FreeSpace::take(const Request& request) {
  if (std::byte* run = request.is_run() ? take_run(request) : nullptr) return run;
  const Region::Shape shape = request.shape();
  const auto found = std::find_if(unused_.rbegin(), unused_.rend(),
                                  [&](const auto& region) { return region->suits(shape); });
  if (found == unused_.rend()) return nullptr;
  std::unique_ptr<Region> region = std::move(*found);
  unused_.erase(std::next(found).base());
  unused_bytes_ -= region->size();
  return start_using(std::move(region), request);
}

std::byte* FreeSpace::take_from_new(std::unique_ptr<Region> region, const Request& request) {
  note_growth(region->size());
  return start_using(std::move(region), request);
}

Result<std::byte*> FreeSpace::extend(std::byte* start, std::vector<Page>& pages,
                                     const Region::Shape& shape) {
  Region& region = *in_use_.at(start);
  const std::uint64_t before = region.size();
  if (Status extended = region.extend(pages, shape); !extended) return extended;
  note_growth(region.size() - before);
  auto entry = in_use_.extract(start);
  entry.key() = region.start();
  in_use_.insert(std::move(entry));
  return region.start();
}

Result<std::byte*> FreeSpace::keep_oversized(std::byte* start, const Request& request) {
  if (!request.is_run()) {
    // Freeing a small block reads Slab::of() it, so that must be there, and show no slab.
    std::vector<Page> none;
    Result<std::byte*> moved = extend(
        start, none, {region_at(start).size(), request.alignment, kChunk + Slab::kMetadataOfChunk});
    if (!moved) return moved;
    start = *moved;
  }
  oversized_.try_emplace(start, request.size);
  return start;
}

void FreeSpace::note_growth(std::uint64_t size) {
  held_.set(held_ + size);
  const bool regrows = returned_since_growth_ != 0 && held_ <= peak_;
  if (regrows && returned_since_growth_ + slack_ <= most_slack_)
    slack_ = std::min(2 * slack_, most_slack_);
  returned_since_growth_ = 0;
  peak_ = std::max(peak_, held());
}

std::byte* FreeSpace::start_using(std::unique_ptr<Region> region, const Request& request) {
  std::byte* start = region->start();
  in_use_.emplace(start, std::move(region));
  if (request.is_run()) {
    const std::uint64_t size = round_up(request.size, kRunUnit);
    add_run(start + size, kChunk - size);
  }
  return start;
}

std::byte* FreeSpace::take_run(const Request& request) {
  const std::uint64_t size = round_up(request.size, kRunUnit);
  const auto padding = [&](std::byte* start) { return -address_of(start) % request.alignment; };
  // A few of the tightest fits, and then one that fits wherever it starts.
  auto run = runs_by_size_.lower_bound({size, nullptr});
  for (int tries = 1; run != runs_by_size_.end() && run->first < size + padding(run->second);) {
    run = ++tries <= 16 ? std::next(run)
                        : runs_by_size_.lower_bound({size + request.alignment, nullptr});
  }
  if (run == runs_by_size_.end()) return nullptr;

  const auto [run_size, run_start] = *run;
  const std::uint64_t skipped = padding(run_start);
  remove_run(run_start, run_size);
  add_run(run_start, skipped);
  add_run(run_start + skipped + size, run_size - skipped - size);
  return run_start + skipped;
}

void FreeSpace::put(std::byte* start, std::uint64_t size) {
  if (const auto oversized = oversized_.extract(start)) size = oversized.mapped();
  if (size <= kLargestInChunk) {
    size = round_up(size, kRunUnit);
    if (const auto above = runs_by_start_.find(start + size); above != runs_by_start_.end()) {
      size += above->second;
      remove_run(above->first, above->second);
    }
    if (const auto next = runs_by_start_.lower_bound(start); next != runs_by_start_.begin()) {
      if (const auto [below, below_size] = *std::prev(next); below + below_size == start) {
        remove_run(below, below_size);
        start = below;
        size += below_size;
      }
    }
    if (size < kChunk) return add_run(start, size);
  }
  unused_.push_back(std::move(in_use_.extract(start).mapped()));
  unused_bytes_ += unused_.back()->size();
}

Regions FreeSpace::surplus(bool all) {
  Regions regions;
  while (unused_bytes_ > (all ? 0 : slack_)) {
    // One that is too large to keep need not push the others out first.
    const auto chosen = unused_.back()->size() > slack_ ? unused_.end() - 1 : unused_.begin();
    const std::uint64_t size = regions.emplace_back(std::move(*chosen))->size();
    unused_.erase(chosen);
    unused_bytes_ -= size;
    held_.set(held_ - size);
    returned_since_growth_ += size;
    if (all || returned_since_growth_ + slack_ > most_slack_ + kChunk) slack_ = least_slack_;
  }
  return regions;
}

void FreeSpace::hide() noexcept {
  for (const auto& [start, region] : in_use_) region->hide();
  for (const auto& region : unused_) region->hide();
  held_.set(0);
}

void FreeSpace::add_run(std::byte* start, std::uint64_t size) {
  if (size == 0) return;
  runs_by_start_.emplace(start, size);
  runs_by_size_.emplace(size, start);
}

void FreeSpace::remove_run(std::byte* start, std::uint64_t size) {
  runs_by_start_.erase(start);
  runs_by_size_.erase({size, start});
}

}  // namespace spillway::heap
