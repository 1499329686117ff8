#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <optional>
#include <string>

#include "tests/support/command.hpp"
#include "tests/support/disk_files.hpp"
#include "tests/support/test_store.hpp"

namespace spillway::testing {

namespace fs = std::filesystem;
using coordinator::StoreConfig;
using ::testing::AssertionResult;
using ::testing::HasSubstr;

// A block's bytes follow from its name and `version`.
Status put_named(const Client& client, const std::string& name, std::uint64_t size,
                 PutOptions options = {}, std::uint64_t version = 0);
AssertionResult has_named(const Client& client, const std::string& name, std::uint64_t size,
                          std::uint64_t version = 0);

class Persistent : public ::testing::Test {
 protected:
  std::string path(const std::string& name) const { return scratch_.path() + "/" + name; }
  // Stops the store that is open, and opens `config_` under the same name.
  Client reopen();
  // As if the machine had stopped with all its writes done.
  Client reboot();
  // The real command, on this store.
  CommandResult run(std::vector<std::string> words) const;
  // Why a store with this config does not start.
  static std::string refusal(StoreConfig config);

  const ScratchDirectory scratch_;
  const std::string data_directory_ = path("home");
  StoreConfig config_ = [this] {
    StoreConfig config = plain_pool(8 * kMiB);
    config.store = unique_store_name();
    config.persist = data_directory_;
    return config;
  }();
  std::optional<TestStore> store_;
};

}  // namespace spillway::testing
