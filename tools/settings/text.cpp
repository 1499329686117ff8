#include "tools/settings/text.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace spillway::settings {
namespace {

std::string without_separators(std::string_view text) {
  std::string letters = lower_case(text);
  std::erase_if(letters, [](char c) { return c == '.' || c == '-' || c == '_'; });
  return letters;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : {" ", "\t", "\n", "\r", "\f", "\v", "\u00a0", "\u202f"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongest = 80;
  return std::string("'").append(text.substr(0, kLongest)) +
         (text.size() > kLongest ? "...'" : "'");
}

std::optional<std::string> likely_meant(std::string_view text, std::span<const std::string> names) {
  const std::string typed = without_separators(text);
  std::optional<std::string> best;
  std::size_t fewest = 3;
  for (const std::string& name : names) {
    const std::string wanted = without_separators(name);
    if (typed.size() >= wanted.size() + fewest) continue;
    const std::size_t mistakes = edit_distance(typed, wanted);
    // Two mistakes would turn any very short name into any other.
    if (mistakes < fewest && mistakes * 2 <= wanted.size()) {
      fewest = mistakes;
      best = name;
    }
  }
  return best;
}

}  // namespace spillway::settings
