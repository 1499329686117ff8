#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace spillway::tools {

// Columns for a terminal. Cells may be users' text.
class TextTable {
 public:
  enum class Align : std::uint8_t { kLeft, kRight };
  struct Column {
    std::string heading;
    Align align = Align::kRight;
  };

  explicit TextTable(const std::vector<Column>& columns);

  // One cell for each column.
  void add_row(std::vector<std::string> cells);
  // The headings first.
  std::vector<std::string> lines() const;

 private:
  std::vector<Align> alignments_;
  std::vector<std::vector<std::string>> rows_;
};

// At most `characters` of UTF-8 text: the middle gives way, since names differ at either end.
std::string abridged(const std::string& text, std::size_t characters);

// "850 us", "1.2 ms", "3 h".
std::string format_duration(double seconds);

}  // namespace spillway::tools
