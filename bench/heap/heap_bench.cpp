// One task's hash aggregation, from its first allocation to its last free, on a task heap and on
// glibc's malloc. The heap's figures include starting the task and creating the heap.
//
//   spillway run --memory 1g -- heap_bench

#include <benchmark/benchmark.h>

#include <cstdint>
#include <cstdlib>
#include <memory_resource>
#include <random>
#include <spillway/heap.hpp>
#include <spillway/spillway.hpp>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

constexpr std::int64_t kRowsPerGroup = 4;
constexpr std::uint64_t kHeapBytesPerGroup = 512;

// std::pmr::new_delete_resource() goes through aligned operator new, which would slow malloc down.
class MallocResource final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    if (void* pointer = std::malloc(bytes)) return pointer;
    throw std::bad_alloc();
  }
  void do_deallocate(void* pointer, std::size_t, std::size_t) override { std::free(pointer); }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

// Each row's key, too long for a string to keep inside itself.
std::vector<std::pmr::string> make_rows(std::int64_t groups) {
  std::mt19937_64 random(1);
  std::vector<std::pmr::string> rows(groups * kRowsPerGroup);
  for (auto& key : rows) key = "customer-account-" + std::to_string(random() % groups);
  return rows;
}

// SELECT key, collect_list(row number) GROUP BY key
void aggregate(const std::vector<std::pmr::string>& rows, std::pmr::memory_resource* memory) {
  std::pmr::unordered_map<std::pmr::string, std::pmr::vector<std::int64_t>> groups(memory);
  std::int64_t number = 0;
  for (const auto& key : rows) groups[key].push_back(number++);
  benchmark::DoNotOptimize(groups.size());
}

void AggregateOnMalloc(benchmark::State& state) {
  const auto rows = make_rows(state.range(0));
  MallocResource memory;
  while (state.KeepRunning()) aggregate(rows, &memory);
  state.SetItemsProcessed(state.iterations() * std::ssize(rows));
}

void AggregateOnTaskHeap(benchmark::State& state) try {
  const auto client = spillway::Client::attach().value();
  const auto rows = make_rows(state.range(0));
  const std::uint64_t size = state.range(0) * kHeapBytesPerGroup;
  while (state.KeepRunning()) {
    auto task = client.start_task().value();
    const auto heap = spillway::TaskHeap::create(task, size).value();
    aggregate(rows, heap.resource());
  }
  state.SetItemsProcessed(state.iterations() * std::ssize(rows));
} catch (const std::exception& error) {
  state.SkipWithError(error.what());
}

void group_counts(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgName("groups")->Arg(10'000)->Arg(100'000)->Arg(1'000'000);
  benchmark->Unit(benchmark::kMillisecond);
}

BENCHMARK(AggregateOnMalloc)->Apply(group_counts);
BENCHMARK(AggregateOnTaskHeap)->Apply(group_counts);

}  // namespace
