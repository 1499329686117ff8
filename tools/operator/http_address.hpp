#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "spillway/status.hpp"

namespace spillway::tools {

struct HttpAddress {
  std::string host;        // A numeric loopback address, without brackets.
  std::uint16_t port = 0;  // 0 lets the kernel pick.

  // Takes "127.0.0.1:PORT", "[::1]:PORT" or "localhost:PORT". It looks no name up, and fails with
  // kInvalidArgument for any address but a loopback one.
  static Result<HttpAddress> parse(std::string_view text);

  std::string text() const;
};

// Whether a Host header, with any port or none, names this machine's loopback. A page of another
// site that has pointed its own name at 127.0.0.1 sends that name instead.
bool is_loopback_host(std::string_view header);

}  // namespace spillway::tools
