#include <unistd.h>

#include <chrono>
#include <optional>
#include <string>
#include <thread>

#include "shm/report/monitor.hpp"
#include "tools/commands/commands.hpp"
#include "tools/operator/status_view.hpp"
#include "tools/terminal/full_screen.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

constexpr Timeout kShortestInterval = std::chrono::milliseconds(50);
constexpr Timeout kLongestInterval = std::chrono::hours(24);

struct TopOptions {
  std::string store;
  bool json = false;
  Timeout interval = std::chrono::seconds(1);
};

// The latest report, and the one before for rates.
class ReportHistory {
 public:
  void add(StoreReport report) {
    const auto now = std::chrono::steady_clock::now();
    seconds_between_ = std::chrono::duration<double>(now - taken_).count();
    taken_ = now;
    earlier_ = std::exchange(latest_, std::move(report));
  }

  std::string view(std::optional<ScreenSize> screen) const {
    return status_view(*latest_, {.colour = output_takes_colour(),
                                  .screen = screen,
                                  .earlier = earlier_ ? &*earlier_ : nullptr,
                                  .seconds_since = seconds_between_});
  }

 private:
  std::optional<StoreReport> earlier_;
  std::optional<StoreReport> latest_;
  std::chrono::steady_clock::time_point taken_;
  double seconds_between_ = 0;
};

Status watch_on_screen(const report::Monitor& monitor, const TopOptions& options) {
  FullScreen screen;
  ReportHistory history;
  do {
    auto report = monitor.report();
    if (!report) return report.status();
    history.add(std::move(report).value());
    if (Status drawn = FullScreen::draw(history.view(FullScreen::size())); !drawn) return drawn;
  } while (screen.wait(options.interval));
  return {};
}

Status watch_as_stream(const report::Monitor& monitor, const TopOptions& options) {
  for (ReportHistory history;; std::this_thread::sleep_for(options.interval)) {
    const auto report = monitor.report();
    if (!report) return report.status();
    if (!options.json) history.add(*report);
    const std::string text = options.json ? to_json(*report) : history.view(std::nullopt);
    if (Status printed = print(text + "\n"); !printed) return printed;
  }
}

Status watch_store(const TopOptions& options) {
  if (options.interval < kShortestInterval || options.interval > kLongestInterval) {
    return {Code::kInvalidArgument, "--interval must be from 50 ms to 24 hours"};
  }
  const auto monitor = report::Monitor::open(options.store);
  if (!monitor) return monitor.status();
  const bool on_screen = !options.json && isatty(STDOUT_FILENO) == 1;
  return on_screen ? watch_on_screen(*monitor, options) : watch_as_stream(*monitor, options);
}

}  // namespace

void add_top(Command& root) {
  Command& command = root.subcommand("top", "Watch a store's status live; q leaves");
  auto& options = command.state<TopOptions>();
  command.store_option(options.store);
  command.json_option(options.json);
  command.duration_option("--interval", options.interval, "Time between updates (1s)");
  command.examples = "spillway top\nspillway top --json --interval 10s > history.jsonl";
  command.run = [&options] { return finish(watch_store(options)); };
}

}  // namespace spillway::tools
