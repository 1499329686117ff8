#include <cstdio>
#include <spillway/heap.hpp>
#include <spillway/spillway.hpp>
#include <string>

int main() {
  auto task = spillway::Client::attach()->start_task().value();
  const auto heap = spillway::TaskHeap::create(task, spillway::TaskHeap::kUnit).value();
  std::pmr::string text("hello", heap.resource());
  text.reserve(spillway::kMiB);
  std::fputs(text.c_str(), stdout);
}
