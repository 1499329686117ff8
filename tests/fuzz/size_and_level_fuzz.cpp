#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "spillway/level.hpp"
#include "tests/fuzz/require.hpp"
#include "tools/settings/text.hpp"
#include "tools/settings/values.hpp"

namespace {

using namespace spillway;

// A second reading of an accepted size, in floating point.
long double roughly(std::string_view size) {
  const std::string text = settings::lower_case(settings::trim(size));
  const std::size_t unit = text.find_first_of("kmgtp");
  const std::size_t power =
      unit == std::string::npos ? 0 : std::string_view("kmgtp").find(text[unit]) + 1;
  return std::ldexp(std::strtold(text.c_str(), nullptr), static_cast<int>(10 * power));
}

void check_size(const std::string& text) {
  const auto size = settings::parse_size(text);
  if (!accepted(size)) return;
  const auto bytes = static_cast<long double>(*size);
  require(*size <= INT64_MAX);
  require(std::fabs(roughly(text) - bytes) <= 1 + bytes * 1e-15L);
  require(settings::parse_size(std::to_string(*size)).value() == *size);
  require(settings::parse_size(" " + settings::lower_case(text) + "\t").value() == *size);
  if (*size >= kGiB * kGiB / 2) return;  // We print EiB, but no store is sized in them.
  const auto shown = static_cast<long double>(settings::parse_size(format_size(*size)).value());
  require(std::fabs(shown - bytes) <= bytes / 19);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string text(data, data + size);
  check_size(text);
  if (const auto level = parse_level(text); accepted(level)) {
    require(settings::lower_case(traits(*level).name) == settings::lower_case(text));
  }
  if (const auto count = settings::parse_count(text, 1, 1000); accepted(count)) {
    require(*count >= 1 && *count <= 1000);
  }
  if (const auto number = settings::parse_number(text); accepted(number)) {
    require(std::isfinite(*number) && *number >= 0);
  }
  if (const auto duration = settings::parse_duration(text); accepted(duration)) {
    require(*duration == kForever ||
            (*duration >= Timeout::zero() && *duration <= std::chrono::years(100)));
  }
  return 0;
}
