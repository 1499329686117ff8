#include "bench/workloads/line_transfer.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include "tools/bench/processes.hpp"
#include "tools/bench/timing.hpp"

namespace spillway::bench {
namespace {

// Enough to hide the reading of the clock, and few enough to end soon if the two share a CPU.
constexpr std::uint64_t kRoundTrips = 32;
constexpr auto kDuration = std::chrono::milliseconds(200);

enum class Turn : std::uint8_t { kAsker, kAnswerer, kOver };

Turn await_other_than(Turn past, const std::atomic<Turn>& turn) {
  for (;;) {
    if (const Turn now = turn.load(std::memory_order_relaxed); now != past) return now;
  }
}

void answer(std::atomic<Turn>& turn) {
  while (await_other_than(Turn::kAsker, turn) != Turn::kOver)
    turn.store(Turn::kAsker, std::memory_order_relaxed);
}

double ask(std::atomic<Turn>& turn) {
  std::vector<Duration> times;
  const auto end = Clock::now() + kDuration;
  do {
    const auto begin = Clock::now();
    for (std::uint64_t trip = 0; trip < kRoundTrips; ++trip) {
      turn.store(Turn::kAnswerer, std::memory_order_relaxed);
      await_other_than(Turn::kAnswerer, turn);
    }
    times.push_back(Clock::now() - begin);
  } while (Clock::now() < end);
  turn.store(Turn::kOver, std::memory_order_relaxed);
  const auto median = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, median);
  return Timing{2 * kRoundTrips, *median}.nanoseconds_each();
}

}  // namespace

double measure_line_transfer() {
  const SharedPages page(sizeof(std::atomic<Turn>));
  auto& turn = *page.as<std::atomic<Turn>>();
  return collect_from_processes(2, [&](const Participant& member) {
    member.await_start();
    if (member.rank == 0) return ask(turn);
    answer(turn);
    return 0.0;
  })[0];
}

}  // namespace spillway::bench
