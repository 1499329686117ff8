#include "tools/terminal/text_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "shm/report/printable.hpp"

namespace spillway::tools {
namespace {

// fmt knows which characters are wide, but tells only by how much it pads.
std::size_t display_width(const std::string& text) {
  const std::size_t field = text.size() + 1;
  return field - (fmt::format("{:<{}}", text, field).size() - text.size());
}

}  // namespace

TextTable::TextTable(const std::vector<Column>& columns) : rows_(1) {
  for (const Column& column : columns) {
    alignments_.push_back(column.align);
    rows_.front().push_back(column.heading);
  }
}

void TextTable::add_row(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = report::printable(cell);
  rows_.push_back(std::move(cells));
}

std::vector<std::string> TextTable::lines() const {
  std::vector<std::string> lines(rows_.size());
  for (std::size_t column = 0; column < alignments_.size(); ++column) {
    std::size_t width = 0;
    for (const auto& row : rows_) width = std::max(width, display_width(row.at(column)));
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      const std::string& cell = rows_[row][column];
      const std::string padding(width - display_width(cell), ' ');
      if (column > 0) lines[row] += "  ";
      lines[row] += alignments_[column] == Align::kLeft ? cell + padding : padding + cell;
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

std::string abridged(const std::string& text, std::size_t characters) {
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if ((static_cast<unsigned char>(text[i]) & 0xc0) != 0x80) starts.push_back(i);
  }
  if (starts.size() <= characters) return text;
  const std::size_t kept = (characters - 3) / 2;
  return text.substr(0, starts[kept]) + "..." + text.substr(starts[starts.size() - kept]);
}

std::string format_duration(double seconds) {
  constexpr std::array<std::pair<double, const char*>, 6> kUnits{
      {{86400, "d"}, {3600, "h"}, {60, "min"}, {1, "s"}, {1e-3, "ms"}, {1e-6, "us"}}};
  for (const auto& [scale, unit] : kUnits) {
    const double scaled = seconds / scale;
    if (scaled >= 1) return fmt::format("{:.{}f} {}", scaled, scaled < 9.95 ? 1 : 0, unit);
  }
  return "0 s";
}

}  // namespace spillway::tools
