#pragma once

#include <endian.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace sorting {

// A merge must hold two lines in private memory.
inline constexpr std::size_t kLongestLine = 16 << 20;

// A line without its newline. Most comparisons need only its first eight bytes, kept as a number.
struct Line {
  Line() = default;
  Line(std::uint64_t first_bytes, std::string_view all) : prefix(first_bytes), text(all) {}
  explicit Line(std::string_view all) : text(all) {
    if (text.size() >= sizeof prefix) {
      std::memcpy(&prefix, text.data(), sizeof prefix);
    } else {
      text.copy(reinterpret_cast<char*>(&prefix), text.size());
    }
    prefix = be64toh(prefix);
  }

  bool operator<(const Line& other) const {
    if (prefix != other.prefix) return prefix < other.prefix;
    if (std::min(text.size(), other.text.size()) <= sizeof prefix) {
      return text.size() < other.text.size();
    }
    return text < other.text;
  }

  std::uint64_t prefix = 0;
  std::string_view text;
};

// Fills what it can of its argument and returns how much; 0 at the end.
using Source = std::function<std::size_t(std::span<char>)>;
using Sink = std::function<void(std::string_view)>;

// Cuts a source into lines. The last one needs no newline.
class LineReader {
 public:
  static constexpr std::size_t capacity_for(std::size_t longest_line) {
    return longest_line + kStep;
  }

  LineReader(Source source, std::size_t longest_line)
      : source_(std::move(source)),
        longest_line_(longest_line),
        buffer_(std::make_unique_for_overwrite<char[]>(capacity_for(longest_line))) {}

  // False at the end. The line is valid until the next call.
  bool next(Line& line) {
    std::size_t length = unread_.find('\n');
    while (length == std::string_view::npos) {
      const std::size_t searched = unread_.size();
      if (searched <= longest_line_ && refill()) {
        length = unread_.find('\n', searched);
      } else if (unread_.empty()) {
        return false;
      } else {
        length = searched;
      }
    }
    if (length > longest_line_) {
      throw std::runtime_error("a line is longer than the limit of " +
                               std::to_string(longest_line_) + " bytes");
    }
    line = Line(unread_.substr(0, length));
    unread_.remove_prefix(std::min(length + 1, unread_.size()));
    return true;
  }

 private:
  static constexpr std::size_t kStep = 128 << 10;

  bool refill() {
    const std::size_t kept = unread_.size();
    if (kept > 0 && unread_.data() != buffer_.get()) {
      std::memmove(buffer_.get(), unread_.data(), kept);
    }
    unread_ = {buffer_.get(), kept + source_({buffer_.get() + kept, kStep})};
    return unread_.size() > kept;
  }

  Source source_;
  std::size_t longest_line_;
  std::unique_ptr<char[]> buffer_;
  std::string_view unread_;
};

// Gathers lines, each with its newline, into large writes.
class LineWriter {
 public:
  explicit LineWriter(Sink sink) : sink_(std::move(sink)) { buffer_.reserve(kCapacity); }

  void add(std::string_view line) {
    if (buffer_.size() + line.size() >= kCapacity) flush();
    if (line.size() >= kCapacity) {
      sink_(line);
    } else {
      buffer_.append(line);
    }
    buffer_.push_back('\n');
  }

  void flush() {
    if (!buffer_.empty()) sink_(buffer_);
    buffer_.clear();
  }

 private:
  static constexpr std::size_t kCapacity = 256 << 10;

  Sink sink_;
  std::string buffer_;
};

}  // namespace sorting
