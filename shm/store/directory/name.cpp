#include "shm/store/directory/name.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/nowide/utf/utf.hpp>

#include "shm/segment/layout/words.hpp"
#include "spillway/options.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace spillway::store {
namespace {

constexpr std::uint64_t kHighBits = 0x8080808080808080U;

bool is_ascii(std::string_view text) {
  if (text.size() < 8) return (segment::last_word(text) & kHighBits) == 0;
  std::uint64_t all_bits = segment::whole_word_at(text, text.size() - 8);
  for (std::size_t at = 0; at + 8 < text.size(); at += 8)
    all_bits |= segment::whole_word_at(text, at);
  return (all_bits & kHighBits) == 0;
}

// Refuses overlong forms, surrogates and anything past U+10FFFF.
bool is_utf8(std::string_view text) {
  namespace utf = boost::nowide::utf;
  for (auto next = text.begin(); next != text.end();) {
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(next, text.end()))) return false;
  }
  return true;
}

bool is_number(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

[[gnu::noinline]] Status validate_unusual_name(std::string_view name, const char* what) {
  if (name.empty() || name.size() > kMaxNameLength) {
    return {Code::kInvalidArgument,
            fmt::format("a {} name must be 1 to {} bytes long, and this one is {}", what,
                        kMaxNameLength, name.size())};
  }
  if (!is_utf8(name)) {
    return {Code::kInvalidArgument,
            fmt::format("a {} name must be UTF-8, and {} is not; encode binary "
                        "keys, for example in hex",
                        what, quote_name(name))};
  }
  return {};
}

}  // namespace

[[gnu::hot, gnu::flatten]] Name::Name(std::string_view name)
    : text(name), hash(static_cast<std::uint32_t>(XXH3_64bits(name.data(), name.size()))) {}

Status validate_name(std::string_view name, const char* what) {
  if (!name.empty() && name.size() <= kMaxNameLength && is_ascii(name)) return {};
  return validate_unusual_name(name, what);
}

std::string_view implied_group(std::string_view name) {
  constexpr std::string_view kPrefix = "rdd_";
  if (!name.starts_with(kPrefix)) return {};
  const std::size_t last = name.rfind('_');
  const bool is_partition = last >= kPrefix.size() && is_number(name.substr(last + 1)) &&
                            is_number(name.substr(kPrefix.size(), last - kPrefix.size()));
  return is_partition ? name.substr(0, last) : std::string_view();
}

std::string quote_name(std::string_view name) {
  const bool valid = is_utf8(name);
  std::string text = "'";
  for (std::size_t at = 0; at < name.size(); ++at) {
    const auto byte = static_cast<unsigned char>(name[at]);
    // U+0080 to U+009F are controls too, and some terminals obey them.
    if (valid && byte == 0xc2 && static_cast<unsigned char>(name[at + 1]) < 0xa0) {
      text += fmt::format("\\u{:04x}", static_cast<unsigned char>(name[++at]));
    } else if (byte < 0x20 || byte == 0x7f || (byte >= 0x80 && !valid)) {
      text += fmt::format("\\x{:02x}", byte);
    } else {
      if (byte == '\\' || byte == '\'') text += '\\';
      text += name[at];
    }
  }
  return text + "'";
}

}  // namespace spillway::store
