#include "tools/settings/properties.hpp"

#include <iconv.h>

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "shm/os/system_error.hpp"
#include "tools/settings/text.hpp"

namespace spillway::settings {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kNoBreakSpace = "\u00a0";
constexpr std::string_view kReplacement = "\ufffd";

// Half a surrogate pair becomes U+FFFD, so that one in a comment does not spoil the file.
Result<std::string> from_utf16(std::string units, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    return os::system_error(Code::kInvalidArgument, errno, "cannot decode UTF-16",
                            "write the text as UTF-8");
  }
  std::string text(units.size() / 2 * 3, '\0');
  char* in = units.data();
  char* out = text.data();
  std::size_t in_left = units.size();
  std::size_t out_left = text.size();
  while (iconv(converter, &in, &in_left, &out, &out_left) == SIZE_MAX && in_left >= 2) {
    out += kReplacement.copy(out, out_left);
    out_left -= kReplacement.size();
    in += 2;
    in_left -= 2;
  }
  iconv_close(converter);
  text.resize(text.size() - out_left);
  return text;
}

Result<std::string> as_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) return from_utf16(std::string(bytes), "UTF-16LE");
  if (bytes.starts_with("\xfe\xff")) return from_utf16(std::string(bytes), "UTF-16BE");
  return std::string(bytes);
}

std::string_view without_indent(std::string_view text) {
  const std::string_view trimmed = trim(text);
  return trimmed.empty() ? trimmed : text.substr(trimmed.data() - text.data());
}

std::string_view take_line(std::string_view& text) {
  std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  // On any line, since files get concatenated.
  while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return without_indent(line);
}

bool continues(std::string_view line) {
  const std::size_t backslashes = line.size() - (line.find_last_not_of('\\') + 1);
  return backslashes % 2 == 1;
}

// Takes every \uXXXX at the start of `text`, since two may make one character. Big-endian.
std::string take_escaped_units(std::string_view& text) {
  std::string units;
  while (text.starts_with("\\u")) {
    const std::string_view hex = text.substr(2, 4);
    std::uint16_t unit = 0;
    if (std::from_chars(hex.begin(), hex.end(), unit, 16).ptr - hex.begin() != 4) break;
    units += {static_cast<char>(unit >> 8), static_cast<char>(unit)};
    text.remove_prefix(2 + hex.size());
  }
  return units;
}

Result<std::string> unescape(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    if (std::string units = take_escaped_units(text); !units.empty()) {
      const auto decoded = from_utf16(std::move(units), "UTF-16BE");
      if (!decoded) return decoded.status();
      plain += *decoded;
    } else if (text.front() == '\\' && text.size() > 1) {
      const std::size_t control = std::string_view("tnrf").find(text[1]);
      plain += control == std::string_view::npos ? text[1] : "\t\n\r\f"[control];
      text.remove_prefix(2);
    } else {
      plain += text.front();
      text.remove_prefix(1);
    }
  }
  return plain;
}

Result<Property> split_property(std::string_view line, std::size_t number) {
  std::size_t end = 0;
  while (end < line.size() && std::string_view(" \t\f=:").find(line[end]) == std::string::npos &&
         !line.substr(end).starts_with(kNoBreakSpace)) {
    end = std::min(line.size(), end + (line[end] == '\\' ? 2 : 1));
  }
  std::string_view value = without_indent(line.substr(end));
  if (value.starts_with('=') || value.starts_with(':')) value.remove_prefix(1);
  const auto plain_key = unescape(line.substr(0, end));
  if (!plain_key) return plain_key.status();
  const auto plain_value = unescape(value);
  if (!plain_value) return plain_value.status();
  return Property{*plain_key, std::string(trim(*plain_value)), number};
}

}  // namespace

Result<std::vector<Property>> parse_properties(std::string_view bytes) {
  const auto decoded = as_utf8(bytes);
  if (!decoded) return decoded.status();
  if (decoded->find('\0') != std::string::npos) {
    return invalid("this is not a text file, since it holds zero bytes; save it as UTF-8");
  }
  std::vector<Property> properties;
  std::string_view text = *decoded;
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view line = take_line(text);
    if (line.empty() || line.front() == '#' || line.front() == '!') continue;
    const std::size_t first = number;
    std::string joined;
    for (; continues(line); ++number) {
      joined += line.substr(0, line.size() - 1);
      line = take_line(text);
    }
    auto property = split_property(joined.append(line), first);
    if (!property) return property.status();
    properties.push_back(std::move(*property));
  }
  return properties;
}

}  // namespace spillway::settings
