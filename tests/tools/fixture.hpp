#pragma once

#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "shm/report/monitor.hpp"
#include "shm/segment/memory/store_name.hpp"
#include "tests/support/command.hpp"
#include "tests/support/data.hpp"

namespace spillway::testing {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Words = std::vector<std::string>;

inline ::testing::AssertionResult exits_with(const CommandResult& result, int status,
                                             const Words& said = {}) {
  if (result.status != status) return ::testing::AssertionFailure() << result;
  for (const std::string& part : said) {
    if (result.err.find(part) == std::string::npos) {
      return ::testing::AssertionFailure() << "no \"" << part << "\" in\n" << result;
    }
  }
  return ::testing::AssertionSuccess();
}

inline std::string noise(std::size_t size, std::uint64_t seed) {
  std::string bytes(size, '\0');
  fill_pattern(std::as_writable_bytes(std::span(bytes)), seed);
  return bytes;
}

// A zombie does not count: in a container nobody may reap it.
inline bool is_running(pid_t pid) {
  const std::string stat = file_contents("/proc/" + std::to_string(pid) + "/stat");
  return !stat.empty() && stat.find(") Z ") == std::string::npos;
}

// Gives this process a file system of its own at `where`. False without the privilege.
inline bool mount_private_tmpfs(const std::string& where, const char* options) {
  return unshare(CLONE_NEWNS) == 0 &&
         mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         mount("tmpfs", where.c_str(), "tmpfs", 0, options) == 0;
}

inline bool may_mount() {
  return Child([] { _exit(mount_private_tmpfs("/dev/shm", "size=1m") ? 0 : 1); }).wait() == 0;
}

// Runs commands against a store name and a spill directory of the test's own, and checks at the
// end that nothing is left of either.
class CommandTest : public ::testing::Test {
 protected:
  void TearDown() override {
    if (store_exists()) {
      EXPECT_TRUE(exits_with(spillway({"stop"}), 0));
    }
    EXPECT_TRUE(nothing_left());
  }

  CommandOptions in_test(CommandOptions options = {}) const {
    options.environment.emplace("SPILLWAY_STORE", store_);
    options.environment.emplace("SPILLWAY_SPILL_DIR", spill_.path());
    return options;
  }
  CommandResult spillway(const Words& words, const CommandOptions& options = {}) const {
    return run_spillway(words, in_test(options));
  }
  RunningCommand start(const Words& words) const { return start_spillway(words, in_test()); }
  // In the script, `spillway` is the program under test and $1 a scratch directory.
  Words script(const std::string& text) const {
    return {"sh", "-c",          "PATH=\"$2:$PATH\"; " + text,
            "sh", files_.path(), std::filesystem::path(spillway_program()).parent_path()};
  }
  CommandResult shell(const std::string& text, const CommandOptions& options = {}) const {
    return RunningCommand(script(text), in_test(options)).wait();
  }

  void serve(Words flags = {"--memory", "8m"}) const {
    flags.insert(flags.begin(), {"serve", "--detach", "--exit-with", std::to_string(getpid())});
    ASSERT_TRUE(exits_with(spillway(flags), 0));
  }

  std::string file(const std::string& name) const { return files_.path() + "/" + name; }
  std::string write_file(const std::string& name, const std::string& contents) const {
    std::ofstream(file(name), std::ios::binary) << contents;
    return file(name);
  }

  static bool exists(const std::string& store) {
    return std::filesystem::exists(segment::StoreName::parse(store)->path());
  }
  bool store_exists() const { return exists(store_); }
  bool nothing_left() const { return !store_exists() && std::filesystem::is_empty(spill_.path()); }
  StoreReport report() const { return report::Monitor::open(store_)->report().value(); }

  ScratchDirectory spill_;
  ScratchDirectory files_;
  std::string store_ = std::filesystem::path(spill_.path()).filename();
};

}  // namespace spillway::testing
