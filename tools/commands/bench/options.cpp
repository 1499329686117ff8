#include "tools/commands/bench/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "shm/report/printable.hpp"
#include "tools/settings/values.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::bench {

int run_to_exit_status(const std::function<void()>& benchmark) {
  try {
    benchmark();
    return 0;
  } catch (const Error& error) {
    return tools::finish(error.status());
  } catch (const std::exception& error) {
    return tools::finish(Status(Code::kIo, error.what()));
  }
}

void duration_option(tools::Command& command, Timeout& target, std::string help) {
  command.option("--duration", "DURATION", std::move(help), [&target](const std::string& text) {
    const Result<Timeout> time = settings::parse_duration(text);
    if (!time) return time.status();
    if (*time <= Timeout::zero() || *time > std::chrono::days(365)) {
      return Status(Code::kInvalidArgument, "give a time from 1ms to a year, such as 10s");
    }
    target = *time;
    return Status();
  });
}

void amount_option(tools::Command& command, std::string name, std::uint64_t& target,
                   std::string help) {
  command.option(std::move(name), "SIZE", std::move(help), [&target](const std::string& text) {
    const Result<std::uint64_t> size = settings::parse_size(text);
    if (!size) return size.status();
    if (*size == 0) return Status(Code::kInvalidArgument, "give a size above 0, such as 64m");
    target = *size;
    return Status();
  });
}

void choices_option(tools::Command& command, std::string name, const std::string& help,
                    const std::vector<std::string>& choices, std::vector<std::string>& chosen) {
  const std::string known = fmt::format("{}", fmt::join(choices, ", "));
  command.option(std::move(name), "NAME,...", help + ": " + known,
                 [choices, known, &chosen](const std::string& text) {
                   std::istringstream names(text + ",");
                   for (std::string one; std::getline(names, one, ',');) {
                     if (std::ranges::count(choices, one) == 0) {
                       return Status(Code::kInvalidArgument,
                                     "'" + report::printable(one) + "' is not one of " + known);
                     }
                     chosen.push_back(one);
                   }
                   return Status();
                 });
}

}  // namespace spillway::bench
