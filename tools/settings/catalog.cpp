#include "tools/settings/catalog.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "tools/settings/text.hpp"
#include "tools/settings/values.hpp"

namespace spillway::settings {
namespace {

bool is_bare_number(std::string_view text) {
  return trim(text).find_first_not_of("+0123456789") == std::string_view::npos;
}

Status needs_unit(std::string_view text, std::string_view why) {
  return invalid(in_quotes(text) + " is ambiguous, since " + std::string(why) +
                 "; add a unit, as in " + std::string(trim(text)) + "m for MiB or " +
                 std::string(trim(text)) + "b for bytes");
}

Result<std::uint64_t> pool_size(std::string_view text) {
  auto size = parse_size(text);
  if (size && *size > 0 && *size < alloc::kPageSize && is_bare_number(text)) {
    return needs_unit(text, "a bare number is bytes and that is less than a page");
  }
  return size;
}

Result<std::uint64_t> executor_memory(std::string_view text) {
  auto size = parse_size(text);
  if (!size) return size;
  if (*size > 0 && is_bare_number(text)) {
    return needs_unit(text, "Spark reads a bare number here as MiB, but checks it as bytes");
  }
  return alloc::round_down(*size, kMiB);
}

Result<std::uint64_t> positive_size(std::string_view text) {
  auto size = parse_size(text);
  if (size && *size == 0) return invalid("it must be above 0; leave it out for the default");
  return size;
}

Result<double> number_where(std::string_view text, bool (*allowed)(double), std::string_view rule) {
  auto number = parse_number(text);
  if (!number || allowed(*number)) return number;
  return invalid(in_quotes(text) + " is out of range; it must be " + std::string(rule));
}

// `words` are in the order of the enumerators.
template <typename Enum>
Result<Enum> choice(std::string_view text, const std::array<std::string, 3>& words) {
  const auto* found = std::ranges::find(words, lower_case(trim(text)));
  if (found != words.end()) return static_cast<Enum>(found - words.begin());
  return invalid(in_quotes(text) + " is not known; write " + words[0] + ", " + words[1] + " or " +
                 words[2]);
}

bool is_auto(std::string_view text) { return lower_case(trim(text)) == "auto"; }

Status add_directories(std::string_view list, Values& values) {
  std::vector<std::string>& directories = values.config.spill_directories;
  const std::size_t before = directories.size();
  if (list.find('\0') != std::string_view::npos) return invalid("a path cannot hold a zero byte");
  if (std::error_code unknown; std::filesystem::is_directory(list, unknown)) {
    directories.emplace_back(list);  // Its name may have commas.
    return {};
  }
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.size(), item.size() + 1));
    if (!trim(item).empty()) directories.emplace_back(trim(item));
  }
  return directories.size() > before ? Status() : invalid("the directory is missing");
}

Status add_local_directories(std::string_view list, Values& values) {
  if (list.starts_with('"') || list.starts_with('\'')) {
    return invalid("the quotes would be part of the directory's name; leave them out");
  }
  if (list.find(" #") != std::string_view::npos || list.find("\t#") != std::string_view::npos) {
    return invalid("the comment would be part of the directory's name; give it a line of its own");
  }
  return add_directories(list, values);
}

using Text = std::string_view;

constexpr std::array<Setting, 17> kSettings{{
    {{"--memory", "SIZE", "One plain pool of exactly this size (auto: the pools size themselves)"},
     [](Text text, Values& to) { return assign(parse_pool_size_or_auto(text), to.memory); }},
    {{"--on-heap", "SIZE", "Spark's executor memory, from which it works out a pool's size"},
     [](Text text, Values& to) { return assign(pool_size(text), to.on_heap); }},
    {{"--off-heap", "SIZE", "Spark's off-heap size. With only one of the two, the other is 0"},
     [](Text text, Values& to) { return assign(pool_size(text), to.off_heap); }},
    {{"--reserved", "SIZE", "Comes off --on-heap first (300m)"},
     [](Text text, Values& to) { return assign(parse_size(text), to.reserved); }},
    {{"--fraction", "NUMBER", "The pool's part of the rest; the other is user memory (0.6)"},
     [](Text text, Values& to) {
       const auto allowed = [](double x) { return x > 0 && x <= 1; };
       return assign(number_where(text, allowed, "above 0 and at most 1, such as 0.6"),
                     to.fraction);
     }},
    {{"--storage-fraction", "NUMBER", "The part of a pool that tasks cannot evict (0.5)"},
     [](Text text, Values& to) {
       const auto allowed = [](double x) { return x < 1; };
       return assign(number_where(text, allowed, "at least 0 and below 1, such as 0.5"),
                     to.storage_fraction);
     }},
    {{"--spill-dir", "DIR", "Where blocks spill; repeat it for several disks (/var/tmp)", true},
     add_directories},
    {{"--spill-limit", "SIZE", "The most disk to use (until a volume is 95% full)", true},
     [](Text text, Values& to) { return assign(positive_size(text), to.config.spill.limit); }},
    {{"--when-full", "POLICY", "At that limit, refuse puts or evict the coldest blocks (refuse)",
      true},
     [](Text text, Values& to) { return assign(parse_is_evict(text), to.config.evict_when_full); }},
    {{"--spill-compress", "", "Compress spilled blocks with LZ4", true},
     [](Text text, Values& to) {
       to.config.spill_compress_given = true;
       return assign(parse_switch(text), to.config.spill.compress);
     }},
    {{"--spill-mode", "MODE", "auto, direct or buffered (auto)", true},
     [](Text text, Values& to) {
       return assign(choice<iouring::SpillMode>(text, {"auto", "direct", "buffered"}),
                     to.config.spill.mode);
     }},
    {{"--io", "BACKEND", "auto, uring or threads (auto)", true},
     [](Text text, Values& to) {
       return assign(choice<iouring::Backend>(text, {"auto", "uring", "threads"}),
                     to.config.spill.backend);
     }},
    {{"--max-blocks", "N", "The most blocks (as many as memory allows)"},
     [](Text text, Values& to) { return assign(parse_count(text, 1), to.config.max_blocks); }},
    {{"--max-workers", "N", "The most attached clients (256)"},
     [](Text text, Values& to) { return assign(parse_count(text, 1), to.config.max_workers); }},
    {{"--unroll-threshold", "SIZE", "The first reservation of a put of unknown size (1m)"},
     [](Text text, Values& to) { return assign(positive_size(text), to.config.unroll_threshold); }},
    {{"--unroll-growth", "NUMBER", "The factor by which that reservation grows (1.5)"},
     [](Text text, Values& to) {
       const auto allowed = [](double x) { return x > 1; };
       return assign(number_where(text, allowed, "above 1, such as 1.5"), to.config.unroll_growth);
     }},
    {{"--share-with", "GROUP", "A Unix group whose members may use the store (none)"},
     [](Text text, Values& to) {
       to.config.share_with = trim(text);
       return trim(text).empty() ? invalid("the group is missing") : Status();
     }},
}};

constexpr std::array<SparkKey, 13> kSparkKeys{{
    {"spark.executor.memory", "--on-heap",
     [](Text text, Values& to) { return assign(executor_memory(text), to.on_heap); }},
    {"spark.testing.memory", "--on-heap"},
    {"spark.testing.reservedMemory", "--reserved"},
    {"spark.memory.fraction", "--fraction"},
    {"spark.memory.storageFraction", "--storage-fraction"},
    {"spark.memory.offHeap.size", "--off-heap"},
    {"spark.memory.offHeap.enabled", "",
     [](Text text, Values& to) { return assign(parse_switch(text), to.off_heap_enabled); }},
    {"spark.storage.unrollMemoryThreshold", "--unroll-threshold"},
    {"spark.storage.unrollMemoryGrowthFactor", "--unroll-growth"},
    // Only checked: a stream reserves before every write, not every so many records.
    {"spark.storage.unrollMemoryCheckPeriod", "",
     [](Text text, Values&) { return parse_count(text, 1).status(); }},
    {"spark.local.dir", "--spill-dir", add_local_directories},
    {"spark.diskStore.subDirectories", "",
     [](Text text, Values& to) {
       return assign(parse_count(text, 1, INT32_MAX), to.config.spill.sub_directories);
     }},
    {"spark.rdd.compress", "--spill-compress"},
}};

}  // namespace

Result<std::uint64_t> parse_pool_size_or_auto(std::string_view text) {
  if (is_auto(text)) return alloc::kSelfSizing;
  const Result<std::uint64_t> size = pool_size(text);
  return size ? std::min(*size, alloc::kSelfSizing - 1) : size;
}

Result<std::uint64_t> parse_limit_or_auto(std::string_view text) {
  if (is_auto(text)) return std::uint64_t{0};
  const Result<std::uint64_t> size = parse_size(text);
  if (size && *size == 0) return invalid("it must be above 0; write auto for no limit of its own");
  return size ? std::min(*size, alloc::kMaxSize) : size;
}

Result<bool> parse_is_evict(std::string_view text) {
  const std::string word = lower_case(trim(text));
  if (word == "evict" || word == "refuse") return word == "evict";
  return invalid(in_quotes(text) + " is not known; write refuse or evict");
}

std::span<const Setting> all_settings() { return kSettings; }
std::span<const SparkKey> spark_keys() { return kSparkKeys; }

}  // namespace spillway::settings
