#include "tools/operator/http_address.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <strings.h>

#include <charconv>
#include <optional>

namespace spillway::tools {
namespace {

struct HostAndPort {
  std::string_view host;
  std::optional<std::uint16_t> port;
};

// Without a valid port at its end, all of the text is the host.
HostAndPort split_off_port(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return {text, std::nullopt};
  std::uint16_t port = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + colon + 1, end, port);
  if (error != std::errc() || stop != end) return {text, std::nullopt};
  return {text.substr(0, colon), port};
}

std::optional<std::string> numeric_loopback(std::string_view text) {
  std::string host(text);
  if (host.find('\0') != std::string::npos) return std::nullopt;
  if (strcasecmp(host.c_str(), "localhost") == 0) return "127.0.0.1";
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    if (ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET) return host;
  } else if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    in6_addr v6{};
    if (inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6)) return "::1";
  }
  return std::nullopt;
}

}  // namespace

Result<HttpAddress> HttpAddress::parse(std::string_view text) {
  const auto [host, port] = split_off_port(text);
  if (!port || host.empty()) {
    return Status(Code::kInvalidArgument,
                  "'" + std::string(text) +
                      "' is not ADDRESS:PORT with a port up to 65535; try 127.0.0.1:4040");
  }
  if (const auto numeric = numeric_loopback(host)) return HttpAddress{*numeric, *port};
  return Status(Code::kInvalidArgument,
                "'" + std::string(host) +
                    "' is not a loopback address, and the pages have no password; use 127.0.0.1:" +
                    std::to_string(*port) + " and reach it through ssh -L or a reverse proxy");
}

std::string HttpAddress::text() const {
  const bool is_v6 = host.find(':') != std::string::npos;
  return (is_v6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

bool is_loopback_host(std::string_view header) {
  return numeric_loopback(split_off_port(header).host).has_value();
}

}  // namespace spillway::tools
