// Allocating and freeing 64 B to 4 KiB in the growing heap, beside direct calls of mi_malloc() and
// mi_free(). Each thread writes to each block, and keeps up to BLOCKS of them.
//
//   spillway run --memory 1g -- spillway_heap_probe churn|batch THREADS [BLOCKS]
//
// `churn` replaces a random block at each step. `batch` allocates all and then frees all.

#include <dlfcn.h>

#include <barrier>
#include <cstdio>
#include <functional>
#include <random>
#include <spillway/heap.hpp>
#include <spillway/spillway.hpp>
#include <stdexcept>
#include <string>
#include <thread>

#include "probe.hpp"

namespace {

constexpr std::size_t kSteps = 1 << 19;

struct OnHeap {
  void* allocate(std::size_t size) const { return resource->allocate(size); }
  void free(void* block, std::size_t size) const { resource->deallocate(block, size); }

  std::pmr::memory_resource* resource;
};

// Not linked, since it would then replace malloc for both sides.
struct OnMimalloc {
  static OnMimalloc load() {
    const char* chosen = std::getenv("SPILLWAY_MIMALLOC");
    void* library = ::dlopen(chosen != nullptr ? chosen : SPILLWAY_MIMALLOC_PATH, RTLD_NOW);
    if (library == nullptr) throw std::runtime_error(::dlerror());
    return {reinterpret_cast<decltype(allocate)>(::dlsym(library, "mi_malloc")),
            reinterpret_cast<decltype(mi_free)>(::dlsym(library, "mi_free"))};
  }
  void free(void* block, std::size_t /*size*/) const { mi_free(block); }

  void* (*allocate)(std::size_t);
  void (*mi_free)(void*);
};

struct Step {
  std::uint32_t slot;
  std::uint32_t size;
};

struct Work {
  template <typename Allocator>
  void run(const Allocator allocator) const {
    std::vector<std::span<char>> blocks(slots);
    const auto free = [&](std::span<char>& block) {
      if (!block.empty()) allocator.free(block.data(), block.size());
      block = {};
    };
    for (const Step step : steps) {
      if (in_batches && step.slot == 0) std::ranges::for_each(blocks, free);
      free(blocks[step.slot]);
      blocks[step.slot] = {static_cast<char*>(allocator.allocate(step.size)), step.size};
      blocks[step.slot].front() = 1;
    }
    std::ranges::for_each(blocks, free);
  }

  bool in_batches;
  std::size_t slots;
  std::vector<Step> steps = {};
};

Work plan(bool in_batches, std::size_t slots) {
  Work work{in_batches, slots};
  std::mt19937 random(1);
  for (std::size_t step = 0; step < kSteps; ++step) {
    work.steps.push_back({static_cast<std::uint32_t>((in_batches ? step : random()) % slots),
                          static_cast<std::uint32_t>(64 + random() % (4096 - 63))});
  }
  return work;
}

void compare(const Work& work, int threads) {
  auto task = spillway::Client::attach()->start_task().value();
  const auto heap = spillway::TaskHeap::create(task).value();
  const OnMimalloc mimalloc = OnMimalloc::load();

  std::barrier together(threads);
  std::function<void()> job;
  const auto take_part = [&] {
    together.arrive_and_wait();
    if (!job) return false;
    job();
    together.arrive_and_wait();
    return true;
  };
  const auto on_all_threads = [&](auto allocator) {
    return [&, allocator] {
      job = [&] { work.run(allocator); };
      take_part();
    };
  };
  std::vector<std::jthread> helpers(threads - 1);
  for (std::jthread& helper : helpers) {
    helper = std::jthread([&] {
      while (take_part()) continue;
    });
  }
  spillway::bench::print_side_by_side(31, kSteps, on_all_threads(OnHeap{heap.resource()}),
                                      on_all_threads(mimalloc));
  job = nullptr;
  take_part();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string pattern = argc > 1 ? argv[1] : "";
  const int threads = argc > 2 ? std::stoi(argv[2]) : 0;
  const int blocks = argc > 3 ? std::stoi(argv[3]) : 1000;
  if ((pattern != "churn" && pattern != "batch") || threads < 1 || blocks < 1)
    throw std::invalid_argument("usage: spillway_heap_probe churn|batch THREADS [BLOCKS]");
  compare(plan(pattern == "batch", blocks), threads);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
