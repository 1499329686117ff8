#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shm/coordinator/config.hpp"
#include "tools/settings/settings.hpp"

namespace spillway::settings {

// The settings read so far. Sizes are kept apart until all are known, as they depend on each other.
struct Values {
  std::optional<std::uint64_t> memory;
  std::optional<std::uint64_t> on_heap;
  std::optional<std::uint64_t> off_heap;
  std::optional<std::uint64_t> reserved;
  std::optional<double> fraction;
  std::optional<double> storage_fraction;
  bool off_heap_enabled = false;
  coordinator::StoreConfig config;
};

using Apply = Status (*)(std::string_view text, Values& values);

struct Setting {
  FlagInfo flag;
  Apply apply;
};

struct SparkKey {
  std::string_view key;
  std::string_view flag;  // The setting that it stands for, if any.
  Apply apply = nullptr;  // By default that setting's.
};

// For `resize` too. "auto" is alloc::kSelfSizing for a pool, and 0 for a limit.
Result<std::uint64_t> parse_pool_size_or_auto(std::string_view text);
Result<std::uint64_t> parse_limit_or_auto(std::string_view text);
Result<bool> parse_is_evict(std::string_view text);

std::span<const Setting> all_settings();
// Where two stand for one setting, the later wins.
std::span<const SparkKey> spark_keys();

}  // namespace spillway::settings
