#include "tools/cli/command_line.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <sstream>

#include "tools/settings/text.hpp"
#include "tools/terminal/output.hpp"

// CLI11 handles subcommands, options and help. Arguments come back to us as its "extras", since it
// would take a name such as "[a,b]" for a list.
namespace spillway::tools {
namespace {

using Kind = Command::Kind;
using Words = std::vector<std::string>;
using settings::in_quotes;
using settings::invalid;

constexpr std::size_t kHelpColumn = 30;

bool is_option(const Command::Parameter& parameter) {
  return parameter.kind == Kind::kFlag || parameter.kind == Kind::kOption;
}

class Help : public CLI::Formatter {
 public:
  explicit Help(const Command& command) : command_(command) { column_width(kHelpColumn); }

  std::string make_usage(const CLI::App* /*app*/, std::string name) const override {
    std::string usage = "\nUsage: " + name + (command_.run ? " [OPTIONS]" : " COMMAND [OPTIONS]");
    if (command_.arguments_end_options) usage += " --";
    for (const Command::Parameter& parameter : command_.parameters) {
      if (parameter.kind == Kind::kArgument) usage += " " + parameter.name;
      if (parameter.kind == Kind::kOptionalArgument) usage += " [" + parameter.name + "]";
      if (parameter.kind == Kind::kArgumentList) usage += " " + parameter.name + "...";
    }
    return usage + "\n";
  }

  std::string make_positionals(const CLI::App* /*app*/) const override {
    std::string rows;
    for (const Command::Parameter& parameter : command_.parameters) {
      if (is_option(parameter)) continue;
      std::string row = "  " + parameter.name + " ";
      row.resize(std::max(row.size(), kHelpColumn), ' ');
      rows += row + parameter.help + "\n";
    }
    return rows.empty() ? rows : "\nArguments:\n" + rows;
  }

  std::string make_footer(const CLI::App* /*app*/) const override {
    std::string rows;
    std::istringstream examples(command_.examples);
    for (std::string line; std::getline(examples, line);) rows += "  " + line + "\n";
    return rows.empty() ? rows : "\nExamples:\n" + rows;
  }

 private:
  const Command& command_;
};

void describe(const Command& command, CLI::App& app) {
  app.formatter(std::make_shared<Help>(command));
  app.allow_extras()->prefix_command(command.arguments_end_options);
  app.require_subcommand(0, 1);
  for (const Command::Parameter& parameter : command.parameters) {
    if (!is_option(parameter)) continue;
    CLI::Option* option =
        parameter.kind == Kind::kFlag
            ? app.add_flag(parameter.name)
            : app.add_option(parameter.name, CLI::callback_t())->type_name(parameter.value_name);
    option->description(parameter.help)->group(parameter.section)->take_all();
  }
  for (const Command& subcommand : command.subcommands) {
    describe(subcommand,
             *app.add_subcommand(subcommand.name, subcommand.summary)->group("Commands"));
  }
}

std::string long_name(const Command::Parameter& option) {
  return option.name.substr(option.name.rfind(',') + 1);
}

Status unknown_word(const Command& command, const std::string& word) {
  const bool option = word.starts_with('-');
  Words known;
  if (option) {
    for (const Command::Parameter& parameter : command.parameters) {
      if (is_option(parameter)) known.push_back(long_name(parameter));
    }
  } else {
    for (const Command& subcommand : command.subcommands) known.push_back(subcommand.name);
  }
  std::string message = (option ? "unknown option " : "unknown command ") + in_quotes(word);
  if (const auto meant = settings::likely_meant(word.substr(0, word.find('=')), known)) {
    message += ", perhaps for " + *meant;
  } else if (option && !command.run) {
    message += ": options go after the command";
  }
  return invalid(message);
}

Status parse_options(const Command& command, const CLI::App& app, const Words& words) {
  for (const Command::Parameter& parameter : command.parameters) {
    if (!is_option(parameter)) continue;
    // As from an unset shell variable. CLI11 has taken the next word for the value.
    if (parameter.kind == Kind::kOption && app.count(long_name(parameter)) != 0 &&
        std::ranges::count(words, long_name(parameter) + "=") != 0) {
      return invalid(long_name(parameter) + ": the value is empty");
    }
    for (const std::string& text : app.get_option(long_name(parameter))->results()) {
      if (const Status status = parameter.parse(text); !status) {
        return invalid(long_name(parameter) + ": " + status.message());
      }
    }
  }
  return {};
}

// `literal` is the first "--" and all after it.
Result<Words> collect_arguments(const Command& command, Words extras, const Words& literal) {
  for (const std::string& word : extras) {
    if (!command.run || (word.size() > 1 && word.front() == '-')) {
      return unknown_word(command, word);
    }
    if (command.arguments_end_options) break;
  }
  const bool marker_is_argument = command.arguments_end_options && !extras.empty();
  extras.insert(extras.end(), literal.begin() + (literal.empty() || marker_is_argument ? 0 : 1),
                literal.end());
  return extras;
}

Status parse_arguments(const Command& command, const Words& arguments) {
  auto next = arguments.begin();
  for (const Command::Parameter& parameter : command.parameters) {
    if (is_option(parameter)) continue;
    if (next == arguments.end() && parameter.kind == Kind::kArgument) {
      return invalid(parameter.name + " is missing");
    }
    while (next != arguments.end()) {
      if (Status status = parameter.parse(*next++); !status) return status;
      if (parameter.kind != Kind::kArgumentList) break;
    }
  }
  return next == arguments.end() ? Status() : invalid("unexpected argument " + in_quotes(*next));
}

int usage_error(const std::string& message, const std::string& path) {
  return finish(invalid(message + " (see `" + path + " --help`)"));
}

int dispatch(const Command& command, const CLI::App& app, const Words& words, const Words& literal,
             const std::string& path) {
  const auto arguments = collect_arguments(command, app.remaining(), literal);
  Status status = arguments ? parse_options(command, app, words) : arguments.status();
  if (!status) return usage_error(status.message(), path);
  for (const Command& subcommand : command.subcommands) {
    const CLI::App& chosen = *app.get_subcommand(subcommand.name);
    if (chosen.parsed())
      return dispatch(subcommand, chosen, words, literal, path + " " + subcommand.name);
  }
  if (!command.run) {
    const std::string parent = path.substr(0, path.size() - command.name.size());
    std::cerr << app.help(parent.empty() ? parent : parent.substr(0, parent.size() - 1));
    return kExitUsage;
  }
  status = parse_arguments(command, *arguments);
  if (!status) return usage_error(status.message(), path);
  const int outcome = command.run();
  if (outcome == exit_status(Code::kNoStore) && command.store != nullptr)
    warn_if_deleted(*command.store);
  return outcome;
}

}  // namespace

int run_command_line(const Command& root, const std::string& version, const Words& words) {
  CLI::App app(root.summary, root.name);
  app.set_help_flag("-h,--help", "Print this help");
  app.set_version_flag("--version", version);
  describe(root, app);

  const auto marker = std::ranges::find(words, "--");
  Words reversed(std::make_reverse_iterator(marker), words.rend());
  try {
    app.parse(reversed);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return usage_error(error.what(), root.name);
  }
  return dispatch(root, app, Words(words.begin(), marker), Words(marker, words.end()), root.name);
}

}  // namespace spillway::tools
