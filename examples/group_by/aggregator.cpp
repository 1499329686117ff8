#include "aggregator.hpp"

#include <algorithm>
#include <new>

namespace grouping {

// The right to touch the sums.
class Aggregator::Turn {
 public:
  Turn(std::atomic_flag& busy, bool wait) : busy_(busy) {
    while (!(ours_ = !busy_.test_and_set()) && wait) busy_.wait(true);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (!ours_) return;
    busy_.clear();
    busy_.notify_all();
  }
  explicit operator bool() const { return ours_; }

 private:
  std::atomic_flag& busy_;
  bool ours_ = false;
};

Aggregator::Aggregator(spillway::Client client, std::uint64_t buckets, std::string name)
    : client_(std::move(client)),
      name_(std::move(name)),
      task_(client_.start_task().value()),
      consumer_(task_.add_consumer([this](std::uint64_t) { return spill_if_idle(); }).value()) {
  heap_ = spillway::TaskHeap::create(consumer_).value();
  sums_.reserve(buckets);
  while (sums_.size() < buckets) sums_.emplace_back(heap_->resource());
  // A worker that starts late then gets its share even while this one waits for its input.
  consumer_.spill_for_other_tasks().throw_if_error();
}

// The callback also runs inside our own insertions, where the table must be left alone. The
// insertion then fails with nothing changed, and add() spills.
spillway::Status Aggregator::spill_if_idle() {
  if (const Turn turn(busy_, /*wait=*/false); turn) spill();
  return {};
}

void Aggregator::add(std::span<const Row> rows) {
  const Turn turn(busy_, /*wait=*/true);
  while (!rows.empty()) {
    try {
      sums_[rows.front().key % sums_.size()][rows.front().key] += rows.front().value;
      rows = rows.subspan(1);
      ++rows_since_spill_;
    } catch (const std::bad_alloc&) {
      if (rows_since_spill_ == 0) throw;
      spill();
    }
  }
}

std::uint64_t Aggregator::finish() {
  const Turn turn(busy_, /*wait=*/true);
  spill();
  return spills_;
}

void Aggregator::spill() {
  if (rows_since_spill_ == 0) return;
  const std::string suffix = "/" + name_ + "-" + std::to_string(spills_++);
  for (std::uint64_t bucket = 0; bucket < sums_.size(); ++bucket) {
    Sums& sums = sums_[bucket];
    if (sums.empty()) continue;
    // The store makes room by sending older blocks to disk, or else sends this one there.
    const std::string group = runs_of(bucket);
    auto run =
        spillway::create_array<Row>(client_, group + suffix, sums.size(), {.group = group}).value();
    std::ranges::transform(sums, run.records().begin(),
                           [](const auto& sum) { return Row{sum.first, sum.second}; });
    run.seal().throw_if_error();
    sums = Sums(heap_->resource());  // clear() would keep the table's array.
  }
  rows_since_spill_ = 0;
}

}  // namespace grouping
