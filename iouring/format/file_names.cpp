#include "iouring/format/file_names.hpp"

#include <array>
#include <charconv>
#include <cstdio>

#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

constexpr std::string_view kFilePrefix = "spill_";

}  // namespace

std::string file_name(std::uint32_t file) {
  return std::string(kFilePrefix) + std::to_string(file);
}

std::uint32_t file_id(std::string_view name) {
  std::uint32_t file = 0;
  if (!name.starts_with(kFilePrefix)) return 0;
  std::from_chars(name.data() + kFilePrefix.size(), name.data() + name.size(), file);
  return name == file_name(file) ? file : 0;
}

bool is_sub_directory_name(std::string_view name) {
  return name.size() >= 2 && name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

HashedPlace hash_file_name(std::string_view name, std::size_t directories,
                           std::uint32_t sub_directories) {
  std::uint32_t hash = 0;
  for (const char c : name) hash = 31 * hash + static_cast<unsigned char>(c);
  // The absolute value as a signed number; -2^31 has none and gives 0.
  constexpr std::uint32_t kSign = 1U << 31;
  if ((hash & kSign) != 0) hash = (0U - hash) & ~kSign;
  std::array<char, 9> digits{};
  std::snprintf(digits.data(), digits.size(), "%02x",
                static_cast<unsigned>(hash / directories % sub_directories));
  return {hash % directories, digits.data()};
}

Status missing_file(const std::string& path) {
  return {Code::kCorrupt, "spill file " + path +
                              " is missing; keep clean-up jobs away from the spill directory and "
                              "put the block again"};
}

Status directory_away(const std::string& path, int error) {
  return os::system_error(Code::kIo, error, "cannot open spill directory " + path,
                          "mount its volume again or, to give up the blocks in it, make an empty "
                          "one with `mkdir -p -m 700`");
}

}  // namespace spillway::iouring
