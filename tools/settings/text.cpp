#include "tools/settings/text.hpp"

#include <algorithm>

namespace spillway::settings {
namespace {

std::string without_separators(std::string_view text) {
  std::string letters = lower_case(text);
  std::erase_if(letters, [](char c) { return c == '.' || c == '-' || c == '_'; });
  return letters;
}

// Whether so many insertions, deletions and replacements can turn one into the other.
bool within_edits(std::string_view from, std::string_view to, std::size_t edits) {
  if (from.size() > to.size() + edits || to.size() > from.size() + edits) return false;
  const auto same = static_cast<std::size_t>(std::ranges::mismatch(from, to).in1 - from.begin());
  if (same == from.size() || same == to.size()) return true;
  return edits > 0 && (within_edits(from.substr(same + 1), to.substr(same + 1), edits - 1) ||
                       within_edits(from.substr(same + 1), to.substr(same), edits - 1) ||
                       within_edits(from.substr(same), to.substr(same + 1), edits - 1));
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
    // Two mistakes would turn any very short name into any other.
    for (std::size_t mistakes = 0; mistakes < fewest && mistakes * 2 <= wanted.size(); ++mistakes) {
      if (!within_edits(typed, wanted, mistakes)) continue;
      fewest = mistakes;
      best = name;
    }
  }
  return best;
}

}  // namespace spillway::settings
