#include "tests/coordinator/persist/fixture.hpp"

namespace spillway::testing {
namespace {

std::uint64_t seed_for(const std::string& name, std::uint64_t version) {
  std::uint64_t seed = version;
  for (const char c : name) seed = seed * 131 + static_cast<unsigned char>(c);
  return seed;
}

}  // namespace

Status put_named(const Client& client, const std::string& name, std::uint64_t size,
                 PutOptions options, std::uint64_t version) {
  options.replace = true;
  return client.put(name, pattern(size, seed_for(name, version)), options);
}

AssertionResult has_named(const Client& client, const std::string& name, std::uint64_t size,
                          std::uint64_t version) {
  const Result<View> view = client.get(name);
  if (!view) return succeeded(view);
  if (view->size() == size && is_pattern(view->bytes(), seed_for(name, version)))
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << name << " has wrong bytes";
}

Client Persistent::reopen() {
  store_.reset();
  return store_.emplace(config_).attach();
}

Client Persistent::reboot() {
  store_->lose_memory();
  return reopen();
}

CommandResult Persistent::run(std::vector<std::string> words) const {
  words.insert(words.begin() + 1, {"--store", config_.store});
  return run_spillway(std::move(words));
}

std::string Persistent::refusal(StoreConfig config) {
  try {
    const TestStore store(std::move(config));
    return "it started";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace spillway::testing
