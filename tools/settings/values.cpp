#include "tools/settings/values.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "tools/settings/text.hpp"

namespace spillway::settings {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::uint64_t kLargestQuantity = INT64_MAX;

// Names the usual slips before falling back on `advice`.
Status not_a(std::string_view kind, std::string_view text, std::string_view advice) {
  if (text.empty()) return invalid("the value is missing; " + std::string(advice));
  std::string fix(advice);
  if (text.find_first_of("#!") != std::string_view::npos) {
    fix = "a comment needs a line of its own";
  } else if (text.front() == '"' || text.front() == '\'') {
    fix = "leave out the quotes";
  } else if (text.front() == '-') {
    fix = "it cannot be negative";
  } else if (const auto comma = text.find(',');
             comma != std::string_view::npos && text.find_first_of(kDigits, comma) == comma + 1) {
    fix = "a comma is ambiguous: write a point for decimals, and nothing between thousands";
  }
  return invalid(in_quotes(text) + " is not " + std::string(kind) + "; " + fix);
}

template <typename Number>
std::optional<Number> whole_text_as(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

struct Quantity {
  std::string_view whole;
  std::string_view decimals;
  std::string unit;  // In lower case.
};

std::optional<Quantity> split_quantity(std::string_view text) {
  const auto take_digits = [&text] {
    const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
    text.remove_prefix(digits.size());
    return digits;
  };
  Quantity quantity;
  if (text.starts_with('+')) text.remove_prefix(1);
  quantity.whole = take_digits();
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    quantity.decimals = take_digits();
  }
  if (quantity.whole.empty() && quantity.decimals.empty()) return std::nullopt;
  quantity.unit = lower_case(trim(text));
  return quantity;
}

// Exact, rounding down. Empty past kLargestQuantity.
std::optional<std::uint64_t> in_units_of(const Quantity& quantity, std::uint64_t unit) {
  const auto whole = whole_text_as<std::uint64_t>(quantity.whole.empty() ? "0" : quantity.whole);
  std::uint64_t part = 0;
  for (auto digit = quantity.decimals.rbegin(); digit != quantity.decimals.rend(); ++digit) {
    part = (part + static_cast<std::uint64_t>(*digit - '0') * unit) / 10;
  }
  if (!whole || *whole > (kLargestQuantity - part) / unit) return std::nullopt;
  return *whole * unit + part;
}

std::optional<std::uint64_t> size_unit(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const std::size_t power = std::string_view("kmgtp").find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos) return std::nullopt;
  if (!rest.empty() && rest != "b" && rest != "i" && rest != "ib") return std::nullopt;
  return kKiB << (10 * power);
}

std::optional<std::uint64_t> milliseconds_in(std::string_view unit) {
  if (unit == "ms") return 1;
  if (unit.empty() || unit == "s") return 1000;
  if (unit == "m" || unit == "min") return 60 * 1000;
  if (unit == "h") return 60 * 60 * 1000;
  if (unit == "d") return 24 * 60 * 60 * 1000;
  return std::nullopt;
}

}  // namespace

Result<std::uint64_t> parse_size(std::string_view text) {
  text = trim(text);
  const auto quantity = split_quantity(text);
  const auto unit = quantity ? size_unit(quantity->unit) : std::nullopt;
  if (!unit) return not_a("a size", text, "write a number and a unit, such as 512m or 1.5g");
  if (*unit == 1 && quantity->decimals.find_first_not_of('0') != std::string_view::npos) {
    return not_a("a whole number of bytes", text, "add a unit, as in 1.5g");
  }
  const auto size = in_units_of(*quantity, *unit);
  if (!size) return invalid(in_quotes(text) + " is too large; a size must be below 8192p");
  return *size;
}

Result<std::uint64_t> parse_count(std::string_view text, std::uint64_t least, std::uint64_t most) {
  text = trim(text);
  const auto count = whole_text_as<std::uint64_t>(text);
  if (count && *count >= least && *count <= most) return *count;
  const std::string range = most == UINT64_MAX ? " up" : " to " + std::to_string(most);
  return not_a("a whole number from " + std::to_string(least) + range, text,
               "write one in that range, in digits");
}

Result<double> parse_number(std::string_view text) {
  text = trim(text);
  const auto number = whole_text_as<double>(text);
  if (number && std::isfinite(*number) && !std::signbit(*number)) return *number;
  return not_a("a usable number", text,
               text.ends_with('%') ? "write 60% as 0.6" : "write one such as 0.6");
}

Result<bool> parse_switch(std::string_view text) {
  text = trim(text);
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  return not_a("true or false", text, "write true or false");
}

Result<Timeout> parse_duration(std::string_view text) {
  text = trim(text);
  if (lower_case(text) == "forever") return kForever;
  const auto quantity = split_quantity(text);
  const auto unit = quantity ? milliseconds_in(quantity->unit) : std::nullopt;
  if (!unit) return not_a("a duration", text, "write one such as 500ms, 30s, 2m or forever");
  // Anything longer would overflow a clock that counts nanoseconds.
  constexpr auto kCentury = std::chrono::duration_cast<Timeout>(std::chrono::years(100));
  const Timeout duration(in_units_of(*quantity, *unit).value_or(kLargestQuantity));
  return duration > kCentury ? kForever : duration;
}

}  // namespace spillway::settings
