#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "spillway/status.hpp"
#include "spillway/units.hpp"

namespace spillway::tools {

// Describes a subcommand. It is plain data, so that only command_line.cpp needs CLI11:
//
//   Command& command = root.subcommand("ls", "List blocks");
//   auto& options = command.state<ListOptions>();
//   command.store_option(options.store);
//   command.examples = "spillway ls --json";
//   command.run = [&options] { return finish(list_blocks(options)); };
struct Command {
  // Its error is shown after the option's name, with exit status 2.
  using Parser = std::function<Status(const std::string&)>;

  enum class Kind : std::uint8_t { kFlag, kOption, kArgument, kOptionalArgument, kArgumentList };
  struct Parameter {
    Kind kind;
    std::string name;  // "--level", "-n,--workers", or "FILE" for an argument.
    std::string value_name;
    std::string help;
    Parser parse;         // Called for each value given; with "true" for a bare flag.
    std::string section;  // Its heading in --help.
  };

  Command& subcommand(std::string command_name, std::string command_summary);

  // A value that lives as long as the command, for options to be parsed into.
  template <typename T>
  T& state() {
    return *static_cast<T*>(states.emplace_back(std::make_shared<T>()).get());
  }

  // A target keeps its value unless the option is given, so say the default in `help`.
  void option(std::string option_name, std::string value_name, std::string help, Parser parse);
  void flag(std::string flag_name, bool& target, std::string help);
  void text_option(std::string option_name, std::string value_name, std::string& target,
                   std::string help);
  void size_option(std::string option_name, std::uint64_t& target, std::string help);
  void count_option(std::string option_name, std::uint64_t& target, std::string help,
                    std::uint64_t least = 1, std::uint64_t most = UINT64_MAX);
  void duration_option(std::string option_name, Timeout& target, std::string help);
  void argument(std::string argument_name, std::string& target, std::string help,
                Kind kind = Kind::kArgument);
  void argument_list(std::string argument_name, std::vector<std::string>& target, std::string help);

  // The options that mean the same everywhere.
  void store_option(std::string& target);
  void json_option(bool& target);
  void timeout_option(Timeout& target);

  std::string name = {};
  std::string summary = {};
  std::string examples = {};      // Lines for the end of --help, not indented.
  std::function<int()> run = {};  // Returns the exit status. Empty if it only has subcommands.
  // Whether all from the first argument on is taken as arguments, options included.
  bool arguments_end_options = false;
  const std::string* store = nullptr;  // The target of store_option().

  std::vector<Parameter> parameters = {};
  std::list<Command> subcommands = {};
  std::vector<std::shared_ptr<void>> states = {};
};

}  // namespace spillway::tools
