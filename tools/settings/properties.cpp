#include "tools/settings/properties.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "tools/settings/text.hpp"

namespace spillway::settings {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kNoBreakSpace = "\u00a0";

// Appends one UTF-16 code unit as UTF-8; the second half of a pair replaces the first.
void append_code_unit(std::string& text, std::uint32_t code) {
  const auto from_end = [&text](std::size_t back) -> std::uint32_t {
    return text.size() < back ? 0 : static_cast<unsigned char>(text[text.size() - back]);
  };
  if ((code & 0xfc00) == 0xdc00 && from_end(3) == 0xed && (from_end(2) & 0xf0) == 0xa0) {
    code = 0x10000 + ((from_end(2) & 0x0f) << 16 | (from_end(1) & 0x3f) << 10 | (code & 0x3ff));
    text.resize(text.size() - 3);
  }
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const std::uint32_t lead = trailing == 0 ? 0 : 0xff80 >> trailing;
  text += static_cast<char>(lead | code >> (6 * trailing));
  for (int shift = 6 * (trailing - 1); shift >= 0; shift -= 6) {
    text += static_cast<char>(0x80 | ((code >> shift) & 0x3f));
  }
}

std::string as_utf8(std::string_view bytes) {
  const bool little_endian = bytes.starts_with("\xff\xfe");
  if (!little_endian && !bytes.starts_with("\xfe\xff")) return std::string(bytes);
  std::string text;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const std::uint32_t first = static_cast<unsigned char>(bytes[i]);
    const std::uint32_t second = static_cast<unsigned char>(bytes[i + 1]);
    append_code_unit(text, little_endian ? second << 8 | first : first << 8 | second);
  }
  return text;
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

std::string unescape(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\\' || i + 1 == text.size()) {
      plain += text[i];
      continue;
    }
    const char letter = text[++i];
    const std::string_view hex = text.substr(i + 1, 4);
    std::uint32_t code = 0;
    if (letter == 'u' && std::from_chars(hex.begin(), hex.end(), code, 16).ptr - hex.begin() == 4) {
      append_code_unit(plain, code);
      i += hex.size();
    } else {
      const std::size_t control = std::string_view("tnrf").find(letter);
      plain += control == std::string_view::npos ? letter : "\t\n\r\f"[control];
    }
  }
  return plain;
}

Property split_property(std::string_view line, std::size_t number) {
  std::size_t end = 0;
  while (end < line.size() && std::string_view(" \t\f=:").find(line[end]) == std::string::npos &&
         !line.substr(end).starts_with(kNoBreakSpace)) {
    end = std::min(line.size(), end + (line[end] == '\\' ? 2 : 1));
  }
  std::string_view value = without_indent(line.substr(end));
  if (value.starts_with('=') || value.starts_with(':')) value.remove_prefix(1);
  return {unescape(line.substr(0, end)), std::string(trim(unescape(value))), number};
}

}  // namespace

Result<std::vector<Property>> parse_properties(std::string_view bytes) {
  const std::string decoded = as_utf8(bytes);
  if (decoded.find('\0') != std::string::npos) {
    return invalid("this is not a text file, since it holds zero bytes; save it as UTF-8");
  }
  std::vector<Property> properties;
  std::string_view text = decoded;
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view line = take_line(text);
    if (line.empty() || line.front() == '#' || line.front() == '!') continue;
    const std::size_t first = number;
    std::string joined;
    for (; continues(line); ++number) {
      joined += line.substr(0, line.size() - 1);
      line = take_line(text);
    }
    properties.push_back(split_property(joined.append(line), first));
  }
  return properties;
}

}  // namespace spillway::settings
