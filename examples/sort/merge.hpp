#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "lines.hpp"

namespace sorting {

// The lines of sorted inputs, in order. An Input has `bool next(Line&)`.
template <typename Input>
class Merge {
 public:
  explicit Merge(std::vector<Input>& inputs) {
    for (Input& input : inputs) {
      if (Line first; input.next(first)) heap_.push_back({first, &input});
    }
    // A sorted array is a heap.
    std::sort(heap_.begin(), heap_.end(), [](auto& a, auto& b) { return a.line < b.line; });
  }

  bool done() const { return heap_.empty(); }
  const Line& front() const { return heap_.front().line; }

  // Replaces the top in one pass, where std::pop_heap and std::push_heap would take two.
  void pop() {
    Head head = heap_.front();
    if (!head.input->next(head.line)) {
      head = heap_.back();
      heap_.pop_back();
      if (done()) return;
    }
    std::size_t hole = 0;
    for (std::size_t child = 1; child < heap_.size(); child = 2 * hole + 1) {
      if (child + 1 < heap_.size() && heap_[child + 1].line < heap_[child].line) ++child;
      if (!(heap_[child].line < head.line)) break;
      heap_[hole] = heap_[child];
      hole = child;
    }
    heap_[hole] = head;
  }

 private:
  struct Head {
    Line line;
    Input* input;
  };

  std::vector<Head> heap_;
};

}  // namespace sorting
