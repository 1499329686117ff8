#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <spillway/heap.hpp>
#include <spillway/spillway.hpp>
#include <string>
#include <unordered_map>
#include <vector>

#include "rows.hpp"

namespace grouping {

using Sums = std::pmr::unordered_map<std::uint64_t, std::uint64_t>;

// Sums rows by key in a growing heap. When memory runs out, it spills: each bucket's partial sums
// become a block, called a run, and it starts again with none.
class Aggregator {
 public:
  // `name` sets its runs apart from other workers'.
  Aggregator(spillway::Client client, std::uint64_t buckets, std::string name);

  void add(std::span<const Row> rows);
  // Spills what is left, and returns how many times it has spilled.
  std::uint64_t finish();

 private:
  class Turn;

  spillway::Status spill_if_idle();
  void spill();

  spillway::Client client_;
  std::string name_;
  std::atomic_flag busy_;  // Guards the next two, and the sums.
  std::uint64_t spills_ = 0;
  std::uint64_t rows_since_spill_ = 0;

  // Destroyed from the bottom: no callback runs after the consumer has gone, and the sums go before
  // their heap and its task.
  spillway::Task task_;
  std::optional<spillway::TaskHeap> heap_;
  std::vector<Sums> sums_;  // For each bucket.
  spillway::Consumer consumer_;
};

}  // namespace grouping
