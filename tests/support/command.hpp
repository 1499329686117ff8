#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "tests/support/process.hpp"

namespace spillway::testing {

struct CommandResult {
  int status = 0;  // The exit code, or 128 plus the signal.
  std::string out;
  std::string err;
};
std::ostream& operator<<(std::ostream& stream, const CommandResult& result);

struct CommandOptions {
  std::string input = {};  // Standard input, as a regular file.
  // Added to ours, from which every SPILLWAY_* variable is dropped first.
  std::map<std::string, std::string> environment = {};
  std::function<void()> prepare = {};  // Runs in the child just before exec.
};

// The `spillway` of this build.
std::string spillway_program();

// A program in the background, killed when this goes out of scope.
class RunningCommand {
 public:
  // `command` starts with the program, which is looked up in $PATH.
  explicit RunningCommand(const std::vector<std::string>& command,
                          const CommandOptions& options = {});

  pid_t pid() const { return child_.pid(); }
  // What it has written so far.
  std::string out() const;
  std::string err() const;
  CommandResult wait();

 private:
  std::unique_ptr<ScratchDirectory> streams_ = std::make_unique<ScratchDirectory>();
  Child child_;
};

RunningCommand start_spillway(std::vector<std::string> arguments,
                              const CommandOptions& options = {});
CommandResult run_spillway(std::vector<std::string> arguments, const CommandOptions& options = {});

std::string file_contents(const std::string& path);

}  // namespace spillway::testing
