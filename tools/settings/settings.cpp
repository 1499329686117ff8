#include "tools/settings/settings.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <initializer_list>

#include "shm/os/system_error.hpp"
#include "tools/settings/layer.hpp"
#include "tools/settings/text.hpp"

namespace spillway::settings {
namespace {

constexpr const char* kOffHeapSizeKey = "spark.memory.offHeap.size";

using FlagNames = std::initializer_list<std::string_view>;
const FlagNames kSparkSizing = {"--on-heap", "--off-heap", "--reserved", "--fraction"};

const Assignment* first_of(const Layer& layer, FlagNames flags) {
  const auto found = std::ranges::find_first_of(layer, flags, {}, &Assignment::flag);
  return found == layer.end() ? nullptr : &*found;
}

void drop(Layer& layer, FlagNames flags) {
  std::erase_if(layer, [flags](const Assignment& assignment) {
    return std::ranges::find(flags, assignment.flag) != flags.end();
  });
}

// What is overruled is never parsed, so a flag also gets round a bad value in the file.
void overrule(Layer& lower, const Layer& higher) {
  for (const Assignment& assignment : higher) drop(lower, {assignment.flag});
  if (first_of(higher, {"--memory"}) != nullptr) drop(lower, kSparkSizing);
  if (first_of(higher, {"--on-heap", "--off-heap"}) != nullptr) drop(lower, {"--memory"});
  lower.insert(lower.end(), higher.begin(), higher.end());
}

Result<Values> values_of(const Layer& layer) {
  const Assignment* plain = first_of(layer, {"--memory"});
  const Assignment* spark = first_of(layer, kSparkSizing);
  if (plain != nullptr && spark != nullptr) {
    return invalid(plain->origin + " cannot be combined with " + spark->origin +
                   ": the first makes one plain pool, the second belongs to Spark's sizing; "
                   "leave one out");
  }
  Values values;
  std::string enabled_at;
  for (const Assignment& assignment : layer) {
    if (const Status status = assignment.apply(assignment.text, values); !status) {
      return invalid(assignment.origin + ": " + status.message());
    }
    if (values.off_heap_enabled && enabled_at.empty()) enabled_at = assignment.origin;
  }
  const Assignment* size = first_of(layer, {"--off-heap", "--memory"});
  const bool overruled = size != nullptr && !size->origin.ends_with(kOffHeapSizeKey);
  if (values.off_heap_enabled && values.off_heap.value_or(0) == 0 && !overruled) {
    return invalid(enabled_at + ": true needs a size; set " + kOffHeapSizeKey + " above 0");
  }
  return values;
}

std::optional<alloc::MemorySettings> memory_of(const Values& values) {
  if (!values.memory && !values.on_heap && !values.off_heap && !values.reserved &&
      !values.fraction && !values.storage_fraction) {
    return std::nullopt;
  }
  alloc::MemorySettings memory;
  memory.self_sizing =
      values.memory ? values.memory == alloc::kSelfSizing
                    : !values.on_heap && !values.off_heap && !values.reserved && !values.fraction;
  if (values.memory && !memory.self_sizing)
    memory = {.on_heap = *values.memory, .off_heap = 0, .reserved = 0, .fraction = 1};
  if (values.on_heap > 0U || values.off_heap > 0U) memory.on_heap = memory.off_heap = 0;
  memory.on_heap = values.on_heap.value_or(memory.on_heap);
  memory.off_heap = values.off_heap.value_or(memory.off_heap);
  memory.reserved = values.reserved.value_or(memory.reserved);
  memory.fraction = values.fraction.value_or(memory.fraction);
  memory.storage_fraction = values.storage_fraction.value_or(memory.storage_fraction);
  return memory;
}

// The sizing rules speak of flags, so name the size's source if it was something else.
Status check_sizes(const alloc::MemorySettings& memory, const Layer& layer) {
  const auto sizes = alloc::carve_up(memory);
  if (sizes) return {};
  const Assignment* size = first_of(layer, {"--memory", "--on-heap", "--off-heap"});
  if (size == nullptr || size->origin == size->flag) return sizes.status();
  return invalid(size->origin + ": " + sizes.message());
}

Result<std::string> read_conf(const std::string& path) {
  constexpr std::size_t kLargestFile = kMiB;
  std::string text(kLargestFile + 1, '\0');
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  int error = errno;
  if (file != nullptr) {
    text.resize(std::fread(text.data(), 1, text.size(), file));
    error = std::ferror(file) != 0 ? errno : 0;
    std::fclose(file);
  }
  if (error != 0) {
    return os::system_error(Code::kInvalidArgument, error, "cannot read the --conf file " + path);
  }
  if (text.size() > kLargestFile) {
    return invalid(path + " is over " + format_size(kLargestFile) +
                   ", too large for a settings file; check the path given to --conf");
  }
  return text;
}

Result<Layer> conf_layer(std::string_view name, std::string_view text,
                         const Environment& environment, std::vector<std::string>& warnings) {
  const auto properties = parse_properties(text);
  if (!properties) return invalid(std::string(name) + ": " + properties.message());
  return file_layer(name, *properties, environment, warnings);
}

}  // namespace

std::vector<FlagInfo> store_flags() {
  std::vector<FlagInfo> flags;
  for (const Setting& setting : all_settings()) flags.push_back(setting.flag);
  flags.push_back({"--conf", "FILE", "Read settings from a file, such as spark-defaults.conf"});
  return flags;
}

Result<Settings> resolve(const Flags& flags, const Environment& environment) {
  const auto flag = flags.find("--conf");
  const std::string path =
      flag != flags.end() ? flag->second.back() : environment("SPILLWAY_CONF").value_or("");
  if (path.empty()) return resolve(flags, environment, "", "");
  const auto text = read_conf(path);
  if (!text) return text.status();
  return resolve(flags, environment, path, *text);
}

Result<Settings> resolve(const Flags& flags, const Environment& environment,
                         std::string_view conf_name, std::string_view conf_text) {
  Settings settings;
  auto layer = conf_layer(conf_name, conf_text, environment, settings.warnings);
  if (!layer) return layer.status();
  if (layer->empty() && !conf_name.empty()) {
    settings.warnings.push_back(std::string(conf_name) + " has no key that Spillway reads");
  }
  overrule(*layer, environment_layer(environment));
  overrule(*layer, flag_layer(flags));

  const auto values = values_of(*layer);
  if (!values) return values.status();
  settings.config = values->config;
  settings.config.spill_directories_are_scratch = !flags.contains("--spill-dir");
  settings.config.memory = memory_of(*values);
  if (!settings.config.memory) return settings;
  if (Status sizes = check_sizes(*settings.config.memory, *layer); !sizes) return sizes;

  const Assignment* off_heap = first_of(*layer, {"--off-heap"});
  if (values->off_heap.value_or(0) == 0 || !off_heap->origin.ends_with(kOffHeapSizeKey))
    return settings;
  const auto enabled = std::ranges::find_if(*layer, [](const Assignment& assignment) {
    return assignment.origin.ends_with("spark.memory.offHeap.enabled");
  });
  if (enabled != layer->end() && !values->off_heap_enabled) {
    settings.warnings.push_back(enabled->origin + " is false, but " + kOffHeapSizeKey +
                                " still gives the store an off-heap pool of " +
                                format_size(*values->off_heap) + "; for none, give --off-heap 0");
  }
  if (!values->on_heap) {
    settings.warnings.push_back(off_heap->origin +
                                " is the only size given, so there is no on-heap pool; "
                                "for Spark's default, add spark.executor.memory 1g");
  }
  return settings;
}

Result<alloc::MemorySettings> spark_memory(std::string_view source,
                                           std::span<const Property> properties) {
  std::vector<Property> all = {{"spark.executor.memory", "1g"}};
  all.insert(all.end(), properties.begin(), properties.end());
  std::vector<std::string> unused_warnings;
  const auto layer =
      file_layer(source, all, [](const std::string&) { return std::nullopt; }, unused_warnings);
  if (!layer) return layer.status();
  const auto values = values_of(*layer);
  if (!values) return values.status();
  const alloc::MemorySettings memory = memory_of(*values).value();
  if (Status sizes = check_sizes(memory, *layer); !sizes) return sizes;
  return memory;
}

}  // namespace spillway::settings
