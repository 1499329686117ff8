#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

namespace spillway::bench {

// Runs the two by turns, so that a change in the machine's speed touches both, and prints each
// one's median time in ns for each of `units`, as JSON. The first turns only warm up.
template <typename Ours, typename Reference>
void print_side_by_side(int turns, double units, Ours ours, Reference reference) {
  const auto time = [](auto& work, std::vector<double>& times) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    times.push_back(taken.count());
  };
  const auto median = [&](std::vector<double>& times) {
    times.erase(times.begin(), times.begin() + 2);
    std::ranges::sort(times);
    return times[times.size() / 2] / units;
  };
  std::vector<double> our_times;
  std::vector<double> reference_times;
  for (int turn = 0; turn < turns + 2; ++turn) {
    time(ours, our_times);
    time(reference, reference_times);
  }
  std::printf("{\"ours\": %f, \"reference\": %f}\n", median(our_times), median(reference_times));
}

}  // namespace spillway::bench
