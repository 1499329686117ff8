#include "tests/support/command.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string_view>

#include "shm/os/descriptor.hpp"

namespace spillway::testing {
namespace {

constexpr int kCannotExecute = 127;

void redirect(int stream, const std::string& path, int flags) {
  const os::Descriptor fd(open(path.c_str(), flags, 0600));
  if (!fd || dup2(fd.get(), stream) < 0) _exit(kCannotExecute);
}

void set_environment(const std::map<std::string, std::string>& added) {
  std::vector<std::string> ours;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("SPILLWAY_")) ours.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : ours) unsetenv(name.c_str());
  for (const auto& [name, value] : added) setenv(name.c_str(), value.c_str(), 1);
}

[[noreturn]] void execute(std::vector<std::string> command, const CommandOptions& options,
                          const std::string& streams) {
  std::ofstream(streams + "/in", std::ios::binary) << options.input;
  redirect(STDIN_FILENO, streams + "/in", O_RDONLY);
  redirect(STDOUT_FILENO, streams + "/out", O_WRONLY | O_CREAT | O_APPEND);
  redirect(STDERR_FILENO, streams + "/err", O_WRONLY | O_CREAT | O_APPEND);
  set_environment(options.environment);
  if (options.prepare) options.prepare();

  std::vector<char*> argv(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) argv[i] = command[i].data();
  execvp(argv[0], argv.data());
  std::perror(argv[0]);
  _exit(kCannotExecute);
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const CommandResult& result) {
  constexpr std::size_t kShown = 4096;
  return stream << "exit status " << result.status << "\nout: " << result.out.substr(0, kShown)
                << "\nerr: " << result.err.substr(0, kShown);
}

std::string spillway_program() { return SPILLWAY_PROGRAM; }

RunningCommand::RunningCommand(const std::vector<std::string>& command,
                               const CommandOptions& options)
    : child_([&] { execute(command, options, streams_->path()); }) {}

std::string RunningCommand::out() const { return file_contents(streams_->path() + "/out"); }
std::string RunningCommand::err() const { return file_contents(streams_->path() + "/err"); }

CommandResult RunningCommand::wait() {
  const int status = child_.wait();
  return {status, out(), err()};
}

RunningCommand start_spillway(std::vector<std::string> arguments, const CommandOptions& options) {
  arguments.insert(arguments.begin(), spillway_program());
  return RunningCommand(arguments, options);
}

CommandResult run_spillway(std::vector<std::string> arguments, const CommandOptions& options) {
  return start_spillway(std::move(arguments), options).wait();
}

std::string file_contents(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

}  // namespace spillway::testing
