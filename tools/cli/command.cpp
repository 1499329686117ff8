#include "tools/cli/command.hpp"

#include "tools/settings/text.hpp"
#include "tools/settings/values.hpp"

namespace spillway::tools {
namespace {

Command::Parser keep_text_in(std::string& target) {
  return [&target](const std::string& text) {
    target = text;
    return Status();
  };
}

}  // namespace

Command& Command::subcommand(std::string command_name, std::string command_summary) {
  return subcommands.emplace_back(
      Command{.name = std::move(command_name), .summary = std::move(command_summary)});
}

void Command::option(std::string option_name, std::string value_name, std::string help,
                     Parser parse) {
  const Kind kind = value_name.empty() ? Kind::kFlag : Kind::kOption;
  parameters.push_back({kind, std::move(option_name), std::move(value_name), std::move(help),
                        std::move(parse), "Options"});
}

void Command::flag(std::string flag_name, bool& target, std::string help) {
  option(std::move(flag_name), "", std::move(help), [&target](const std::string& text) {
    return settings::assign(settings::parse_switch(text), target);
  });
}

void Command::text_option(std::string option_name, std::string value_name, std::string& target,
                          std::string help) {
  option(std::move(option_name), std::move(value_name), std::move(help),
         [&target](const std::string& text) {
           // Most likely an unset shell variable, which must not pass for the default.
           if (text.empty()) return settings::invalid("the value is empty");
           target = text;
           return Status();
         });
}

void Command::size_option(std::string option_name, std::uint64_t& target, std::string help) {
  option(std::move(option_name), "SIZE", std::move(help), [&target](const std::string& text) {
    return settings::assign(settings::parse_size(text), target);
  });
}

void Command::count_option(std::string option_name, std::uint64_t& target, std::string help,
                           std::uint64_t least, std::uint64_t most) {
  option(std::move(option_name), "N", std::move(help),
         [&target, least, most](const std::string& text) {
           return settings::assign(settings::parse_count(text, least, most), target);
         });
}

void Command::duration_option(std::string option_name, Timeout& target, std::string help) {
  option(std::move(option_name), "DURATION", std::move(help), [&target](const std::string& text) {
    return settings::assign(settings::parse_duration(text), target);
  });
}

void Command::argument(std::string argument_name, std::string& target, std::string help,
                       Kind kind) {
  parameters.push_back(
      {kind, std::move(argument_name), "", std::move(help), keep_text_in(target), ""});
}

void Command::argument_list(std::string argument_name, std::vector<std::string>& target,
                            std::string help) {
  const auto append = [&target](const std::string& text) {
    target.push_back(text);
    return Status();
  };
  parameters.push_back(
      {Kind::kArgumentList, std::move(argument_name), "", std::move(help), append, ""});
}

void Command::store_option(std::string& target) {
  store = &target;
  text_option("--store", "[USER/]NAME", target, "The store ($SPILLWAY_STORE, else \"default\")");
}

void Command::json_option(bool& target) { flag("--json", target, "Print JSON"); }

void Command::timeout_option(Timeout& target) {
  duration_option("--timeout", target, "How long to wait: 500ms, 2m, forever, ... (30s)");
}

}  // namespace spillway::tools
