// Uses the store of `spillway run`, and checks that the library leaves the process as it found it.

#include <csignal>
#include <cstdio>
#include <spillway/spillway.hpp>
#include <vector>

namespace {

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number < SIGSYS + 1; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

}  // namespace

int main() {
  const auto handlers_before = signal_handlers();
  const auto client = spillway::Client::attach().value();
  client.put("greeting", "hello", {.level = spillway::Level::kDiskOnly}).throw_if_error();
  const auto view = client.get("greeting").value();
  if (signal_handlers() != handlers_before) {
    std::fputs("the library changed a signal's disposition\n", stderr);
    return 1;
  }
  std::fwrite(view.bytes().data(), 1, view.size(), stdout);
}
