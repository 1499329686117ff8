#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "lines.hpp"

namespace sorting {

// Lines in one page of memory: their text grows from the front, and an index from the back.
class Chunk {
 public:
  static std::size_t space_for(std::string_view line) { return line.size() + sizeof(Entry); }

  explicit Chunk(std::span<std::byte> page)
      : text_(reinterpret_cast<char*>(page.data())),
        first_(reinterpret_cast<Entry*>(page.data() + page.size())),
        end_(first_) {}

  bool has_room_for(std::string_view line) const {
    return text_size_ + space_for(line) <=
           static_cast<std::size_t>(reinterpret_cast<char*>(first_) - text_);
  }

  void add(std::string_view line) {
    *--first_ = {Line(line).prefix, text_size_, static_cast<std::uint32_t>(line.size())};
    text_size_ += static_cast<std::uint32_t>(line.copy(text_ + text_size_, line.size()));
  }

  void sort() {
    std::sort(first_, end_, [this](const Entry& a, const Entry& b) { return at(a) < at(b); });
  }

  // Takes out the first line; false if there is none.
  bool next(Line& line) {
    if (first_ == end_) return false;
    line = at(*first_++);
    // Sorted order jumps about the page, and a merge has too many pages for the cache.
    if (first_ != end_) __builtin_prefetch(text_ + first_->offset);
    return true;
  }

 private:
  struct Entry {
    std::uint64_t prefix;
    std::uint32_t offset;
    std::uint32_t size;
  };

  Line at(const Entry& entry) const { return {entry.prefix, {text_ + entry.offset, entry.size}}; }

  char* text_;
  std::uint32_t text_size_ = 0;
  Entry* first_;
  Entry* end_;
};

}  // namespace sorting
