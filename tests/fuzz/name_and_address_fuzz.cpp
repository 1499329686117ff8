// A store's name stays inside /dev/shm, and the dashboard's address stays on loopback.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

#include "shm/segment/memory/store_name.hpp"
#include "tests/fuzz/require.hpp"
#include "tools/operator/http_address.hpp"

namespace {

using namespace spillway;

void check_store_name(const std::string& text) {
  const auto name = segment::StoreName::parse(text);
  if (!accepted(name)) return;
  const std::filesystem::path path = name->path().c_str();
  require(path.lexically_normal().parent_path() == segment::kShmDirectory);
  require(path.filename() == name->object());
  require(segment::StoreName::parse(name->text()).value().path() == path);
  // A NUL must not cut a login short, which would make two names of one.
  require(text.find('\0') == std::string::npos);
}

void check_address(const std::string& text) {
  const auto address = tools::HttpAddress::parse(text);
  if (!accepted(address)) return;
  require(address->host == "::1" || address->host.starts_with("127."));
  require(tools::is_loopback_host(text));
  require(tools::HttpAddress::parse(address->text()).value().text() == address->text());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string text(data, data + size);
  check_store_name(text);
  check_address(text);
  return 0;
}
