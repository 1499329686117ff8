#include "shm/segment/memory/store_name.hpp"

#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <tuple>

namespace spillway::segment {
namespace {

constexpr std::string_view kObjectPrefix = "spillway.";

std::optional<uid_t> parse_uid(std::string_view text) {
  uid_t uid = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), uid);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return uid;
}

std::optional<uid_t> find_user(const std::string& login) {
  if (const auto uid = parse_uid(login)) return uid;
  if (login.find('\0') != std::string::npos) return std::nullopt;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  ::getpwnam_r(login.c_str(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? std::optional(found->pw_uid) : std::nullopt;
}

bool is_valid_store_name(std::string_view name) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '_' || c == '.';
  };
  return !name.empty() && name.size() <= kMaxStoreNameLength && name.front() != '.' &&
         name.find("..") == std::string_view::npos && std::ranges::all_of(name, allowed);
}

}  // namespace

Result<StoreName> StoreName::parse(std::string_view text) {
  if (text.empty()) {
    const char* variable = std::getenv("SPILLWAY_STORE");
    text = variable != nullptr && *variable != '\0' ? variable : "default";
  }
  const std::size_t slash = text.find('/');
  const std::string_view bare = slash == std::string_view::npos ? text : text.substr(slash + 1);
  if (!is_valid_store_name(bare) || text.find("..") != std::string_view::npos) {
    return Status(
        Code::kInvalidArgument,
        fmt::format("bad store name '{}': use [USER/]NAME, where NAME is 1 to {} letters, "
                    "digits, '-', '_' or '.', with no leading dot and no '..'",
                    text, kMaxStoreNameLength));
  }
  if (slash == std::string_view::npos) return StoreName{::geteuid(), std::string(bare)};

  const std::string login(text.substr(0, slash));
  if (const auto uid = find_user(login)) return StoreName{*uid, std::string(bare)};
  return Status(Code::kInvalidArgument,
                fmt::format("bad store name '{}': there is no user '{}'; give a login or a uid "
                            "before the slash",
                            text, login));
}

std::string StoreName::object() const { return fmt::format("{}{}.{}", kObjectPrefix, user, name); }

std::string StoreName::path() const { return fmt::format("{}/{}", kShmDirectory, object()); }

std::string StoreName::text() const {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  ::getpwuid_r(user, &entry, buffer.data(), buffer.size(), &found);
  return (found != nullptr ? found->pw_name : std::to_string(user)) + "/" + name;
}

std::vector<StoreName> visible_stores() {
  std::vector<StoreName> stores;
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(kShmDirectory, ignored)) {
    std::string text = file.path().filename();
    const std::size_t dot = text.find('.', kObjectPrefix.size());
    if (!text.starts_with(kObjectPrefix) || dot == std::string::npos) continue;
    const auto uid = parse_uid(text.substr(kObjectPrefix.size(), dot - kObjectPrefix.size()));
    text.erase(0, dot + 1);
    if (uid && is_valid_store_name(text) && ::eaccess(file.path().c_str(), R_OK | W_OK) == 0) {
      stores.push_back({*uid, text});
    }
  }
  std::ranges::sort(stores, {}, [](const StoreName& s) { return std::tie(s.user, s.name); });
  return stores;
}

}  // namespace spillway::segment
