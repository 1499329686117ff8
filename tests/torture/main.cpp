#include <fmt/format.h>
#include <getopt.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "tests/torture/driver.hpp"
#include "tests/torture/power_cuts.hpp"

namespace spillway::torture {
namespace {

constexpr std::string_view kUsage = R"(Usage: spillway-torture [FLAGS]
Runs 8 workers on a small store of its own, stops and kills them and the coordinator at random, and
fails if anything acknowledged is lost, wrong or leaked. It runs until all the amounts are reached.

  --seconds N              30 if no amount is given
  --worker-kills N
  --coordinator-kills N
  --power-cuts N           Simulated, afterwards, on a persistent store with writers of its own
  --volume-faults N        Real cuts, after failed syncs, remounts and full disks, on ext4 and XFS.
                           Exits with 77 if it cannot mount a loop device
  --seed N                 Fixes the random choices, though not the timing (1)
  --io auto|uring|threads  The spill back end (auto)
  --patience SECONDS       A longer wait counts as a hang (60)
  --sabotage none|lose|flip|leak|miscount|stall
                           Does that harm at the end, which must fail the run
)";

std::uint32_t parse_count(std::string_view text) {
  std::uint32_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end()) {
    throw std::invalid_argument(fmt::format("'{}' is not a whole number below 2^32", text));
  }
  return count;
}

// `words` are in the order of the enumerators.
template <typename Enum>
Enum parse_choice(std::string_view text, std::initializer_list<std::string_view> words) {
  const auto* found = std::ranges::find(words, text);
  if (found == words.end()) throw std::invalid_argument(fmt::format("'{}' is not a choice", text));
  return static_cast<Enum>(found - words.begin());
}

void set_flag(Plan& plan, int flag, std::string_view value) {
  if (flag == 't') plan.duration = std::chrono::seconds(parse_count(value));
  if (flag == 'w') plan.worker_kills = parse_count(value);
  if (flag == 'c') plan.coordinator_kills = parse_count(value);
  if (flag == 'P') plan.power_cuts = parse_count(value);
  if (flag == 'V') plan.volume_faults = parse_count(value);
  if (flag == 's') plan.seed = parse_count(value);
  if (flag == 'p') plan.hang_timeout = std::chrono::seconds(parse_count(value));
  if (flag == 'i')
    plan.backend = parse_choice<iouring::Backend>(value, {"auto", "uring", "threads"});
  if (flag == 'x') {
    plan.sabotage =
        parse_choice<Sabotage>(value, {"none", "lose", "flip", "leak", "miscount", "stall"});
  }
}

bool has_kills(const Plan& plan) {
  return plan.duration.count() != 0 || plan.worker_kills != 0 || plan.coordinator_kills != 0;
}

// Nothing for --help.
std::optional<Plan> parse_plan(int argc, char** argv) {
  constexpr std::array<option, 11> kFlags{{{"seconds", required_argument, nullptr, 't'},
                                           {"worker-kills", required_argument, nullptr, 'w'},
                                           {"coordinator-kills", required_argument, nullptr, 'c'},
                                           {"power-cuts", required_argument, nullptr, 'P'},
                                           {"volume-faults", required_argument, nullptr, 'V'},
                                           {"seed", required_argument, nullptr, 's'},
                                           {"patience", required_argument, nullptr, 'p'},
                                           {"io", required_argument, nullptr, 'i'},
                                           {"sabotage", required_argument, nullptr, 'x'},
                                           {"help", no_argument, nullptr, 'h'},
                                           {}}};
  Plan plan;
  for (int flag = 0; (flag = ::getopt_long(argc, argv, "h", kFlags.data(), nullptr)) != -1;) {
    if (flag == 'h') return std::nullopt;
    if (flag == '?') throw std::invalid_argument("wrong usage");
    set_flag(plan, flag, optarg);
  }
  if (optind != argc) throw std::invalid_argument("it takes only flags");
  if (!has_kills(plan) && plan.power_cuts == 0 && plan.volume_faults == 0)
    plan.duration = std::chrono::seconds(30);
  return plan;
}

}  // namespace
}  // namespace spillway::torture

int main(int argc, char** argv) {
  namespace torture = spillway::torture;
  std::optional<torture::Plan> plan;
  try {
    plan = torture::parse_plan(argc, argv);
  } catch (const std::invalid_argument& error) {
    fmt::print(stderr, "{}\n{}", error.what(), torture::kUsage);
    return 2;
  }
  if (!plan) {
    fmt::print("{}", torture::kUsage);
    return 0;
  }
  try {
    if (torture::has_kills(*plan)) torture::run(*plan);
    if (plan->power_cuts != 0) torture::run_power_cuts(*plan);
    if (plan->volume_faults != 0 && !torture::run_volume_faults(*plan)) return 77;
  } catch (const std::exception& error) {
    fmt::print(stderr, "FAILED with seed {}: {}\n", plan->seed, error.what());
    return 1;
  }
}
