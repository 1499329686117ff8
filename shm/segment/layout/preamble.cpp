#include "shm/segment/layout/preamble.hpp"

#include <fmt/format.h>

#include <cstring>

#include "shm/segment/layout/version.hpp"

namespace spillway::segment {

std::string Preamble::id() const {
  return {id_text.data(), ::strnlen(id_text.data(), id_text.size())};
}

std::vector<std::string> Preamble::spill_directories() const {
  std::vector<std::string> directories;
  for (std::size_t at = 0; at < directories_text.size() && directories_text[at] != '\0';) {
    const std::size_t length = ::strnlen(&directories_text[at], directories_text.size() - at);
    directories.emplace_back(&directories_text[at], length);
    at += length + 1;
  }
  return directories;
}

Status Preamble::describe(const std::string& uuid, const std::vector<std::string>& directories) {
  std::string joined;
  for (const std::string& directory : directories) joined.append(directory).push_back('\0');
  if (joined.size() > directories_text.size()) {
    return {Code::kInvalidArgument,
            fmt::format("the spill directories' paths take {} bytes together, and {} fit; give "
                        "--spill-dir fewer or shorter ones",
                        joined.size(), directories_text.size())};
  }
  magic = kMagic;
  layout_version = kLayoutVersion;
  uuid.copy(id_text.data(), id_text.size());
  joined.copy(directories_text.data(), joined.size());
  return {};
}

}  // namespace spillway::segment
