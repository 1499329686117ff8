#include "tools/settings/layer.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "tools/settings/text.hpp"

namespace spillway::settings {
namespace {

constexpr std::string_view kSparkPrefix = "spark.";
constexpr std::string_view kOwnPrefix = "spillway.";

std::string variable_for(std::string_view flag) {
  std::string variable = "SPILLWAY_";
  for (const char c : flag.substr(2)) variable += c == '-' ? '_' : static_cast<char>(c - 'a' + 'A');
  return variable;
}

struct FileKey {
  std::string key;
  std::string_view flag;
  Apply apply;
};

// Ours come last, and so beat Spark's.
std::vector<FileKey> file_keys() {
  std::vector<FileKey> keys;
  for (const SparkKey& spark : spark_keys()) {
    const auto setting = std::ranges::find(all_settings(), spark.flag,
                                           [](const Setting& each) { return each.flag.name; });
    keys.push_back({std::string(spark.key), spark.flag,
                    spark.apply != nullptr ? spark.apply : setting->apply});
  }
  for (const Setting& setting : all_settings()) {
    const std::string_view flag = setting.flag.name;
    keys.push_back({std::string(kOwnPrefix).append(flag.substr(2)), flag, setting.apply});
  }
  return keys;
}

std::string place_of(std::string_view file, const Property& property) {
  return std::string(file) + ":" + std::to_string(property.line) + ": ";
}

// As spark.local.ip is to spark.local.dir: few letters apart, but in a word of few letters.
bool is_sibling(std::string_view key, std::string_view other) {
  const std::size_t last_word = other.rfind('.') + 1;
  const std::array word{std::string(other.substr(last_word))};
  return key.starts_with(kSparkPrefix) && key.starts_with(other.substr(0, last_word)) &&
         !likely_meant(key.substr(last_word), word);
}

Status check_spelling(const Property& property, std::span<const std::string> known) {
  if (std::ranges::find(known, property.key) != known.end()) return {};
  auto meant = likely_meant(property.key, known);
  if (!meant) meant = likely_meant(std::string(kSparkPrefix) + property.key, known);
  if (meant && !is_sibling(property.key, *meant))
    return invalid("unknown key " + in_quotes(property.key) + "; did you mean " + *meant + "?");
  if (property.key.starts_with(kOwnPrefix)) {
    return invalid("unknown key " + in_quotes(property.key) +
                   "; after 'spillway.' comes the name of a store flag, as in spillway.max-blocks");
  }
  if (property.key == "--conf") return invalid("leave out '--conf'; a line is a key and a value");
  return {};
}

// Expands ${other.key} and ${env:VARIABLE}, as Spark does.
class References {
 public:
  References(const std::map<std::string, const Property*>& by_key, const Environment& environment)
      : by_key_(by_key), environment_(environment) {}

  Result<std::string> expand(std::string_view text) {
    std::string expanded;
    for (;;) {
      const std::size_t open = text.find("${");
      const std::size_t close = text.find('}', open);
      if (close == std::string_view::npos) return expanded.append(text);
      auto value = look_up(std::string(text.substr(open + 2, close - open - 2)));
      if (!value) return value;
      expanded.append(text.substr(0, open)).append(*value);
      text.remove_prefix(close + 1);
    }
  }

 private:
  Result<std::string> look_up(const std::string& name) {
    if (--budget_ < 0) return invalid("its ${...} references go round in a circle; write a value");
    if (name.starts_with("env:")) {
      if (auto value = environment_(name.substr(4))) return *std::move(value);
    } else if (const auto found = by_key_.find(name); found != by_key_.end()) {
      return expand(found->second->value);
    }
    return invalid(in_quotes("${" + name + "}") + " is not set; set it, or write the value here");
  }

  const std::map<std::string, const Property*>& by_key_;
  const Environment& environment_;
  int budget_ = 64;
};

}  // namespace

Layer flag_layer(const Flags& flags) {
  Layer layer;
  for (const auto& [flag, apply] : all_settings()) {
    const auto given = flags.find(flag.name);
    if (given == flags.end()) continue;
    for (const std::string& text : given->second) {
      layer.push_back({flag.name, apply, text, std::string(flag.name)});
    }
  }
  return layer;
}

Layer environment_layer(const Environment& environment) {
  Layer layer;
  for (const auto& [flag, apply] : all_settings()) {
    const std::string variable = variable_for(flag.name);
    const std::string text = environment(variable).value_or("");
    if (!text.empty()) layer.push_back({flag.name, apply, text, "$" + variable});
  }
  return layer;
}

Result<Layer> file_layer(std::string_view file, std::span<const Property> properties,
                         const Environment& environment, std::vector<std::string>& warnings) {
  const std::vector<FileKey> keys = file_keys();
  std::vector<std::string> known(keys.size());
  std::ranges::transform(keys, known.begin(), &FileKey::key);

  std::map<std::string, const Property*> by_key;
  for (const Property& property : properties) {
    if (const Status spelling = check_spelling(property, known); !spelling) {
      return invalid(place_of(file, property) + spelling.message());
    }
    if (!property.key.starts_with(kSparkPrefix) && !property.key.starts_with(kOwnPrefix)) {
      warnings.push_back(place_of(file, property) + "ignoring " + in_quotes(property.key) +
                         ", since keys start with 'spark.' or 'spillway.'");
    }
    by_key[property.key] = &property;
  }

  // As in Spark, it beats spark.local.dir. A store that has no Spark settings is not its concern.
  const bool is_sparks = std::ranges::any_of(
      properties, [](const Property& property) { return property.key.starts_with(kSparkPrefix); });
  const std::string local_dirs = is_sparks ? environment("SPARK_LOCAL_DIRS").value_or("") : "";
  Layer layer;
  for (const FileKey& key : keys) {
    const auto found = by_key.find(key.key);
    const bool from_variable = key.key == "spark.local.dir" && !local_dirs.empty();
    if (found == by_key.end() && !from_variable) continue;
    std::string origin =
        from_variable ? "$SPARK_LOCAL_DIRS" : place_of(file, *found->second) + key.key;
    Result<std::string> text = from_variable
                                   ? Result<std::string>(local_dirs)
                                   : References(by_key, environment).expand(found->second->value);
    if (!text) return invalid(origin + ": " + text.message());
    if (!key.flag.empty()) {
      std::erase_if(layer, [&key](const Assignment& earlier) { return earlier.flag == key.flag; });
    }
    layer.push_back({key.flag, key.apply, *std::move(text), std::move(origin)});
  }
  return layer;
}

}  // namespace spillway::settings
