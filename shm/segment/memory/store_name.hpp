#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "spillway/status.hpp"

namespace spillway::segment {

inline constexpr std::size_t kMaxStoreNameLength = 128;
inline constexpr const char* kShmDirectory = "/dev/shm";

struct StoreName {
  uid_t user = 0;
  std::string name;

  // Takes "[USER/]NAME", USER being a login or a number. Empty means $SPILLWAY_STORE, else
  // "default". Fails with kInvalidArgument.
  static Result<StoreName> parse(std::string_view text);

  std::string object() const;  // Its name in /dev/shm: "spillway.UID.NAME".
  std::string path() const;
  std::string text() const;  // "USER/NAME".
};

// The stores in /dev/shm that this process may open, sorted.
std::vector<StoreName> visible_stores();

}  // namespace spillway::segment
