#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/os/descriptor.hpp"
#include "tests/report/samples.hpp"
#include "tests/support/test_store.hpp"
#include "tools/operator/http_address.hpp"

namespace spillway::testing {
namespace {

using ::testing::StartsWith;
using tools::HttpAddress;

TEST(HttpAddress, TakesLoopbackAddressesOnly) {
  EXPECT_EQ(HttpAddress::parse("127.0.0.1:4040")->text(), "127.0.0.1:4040");
  EXPECT_EQ(HttpAddress::parse("LocalHost:0")->text(), "127.0.0.1:0");
  EXPECT_EQ(HttpAddress::parse("[::1]:65535")->text(), "[::1]:65535");
  for (const char* text : {"0.0.0.0:80", "[::]:80", "192.0.2.1:80", "127.0.0.1.example:80"}) {
    EXPECT_THAT(HttpAddress::parse(text).message(), HasSubstr("not a loopback address")) << text;
  }
  for (const char* text : {"", "4040", ":4040", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536",
                           "127.0.0.1:-1", "127.0.0.1:80x", "[::1]"}) {
    EXPECT_THAT(HttpAddress::parse(text).message(), HasSubstr("not ADDRESS:PORT")) << text;
  }
}

TEST(HttpAddress, TellsLoopbackHostHeadersFromLookAlikes) {
  for (const char* host : {"localhost", "localhost:9", "127.0.0.1", "[::1]", "[::1]:9"}) {
    EXPECT_TRUE(tools::is_loopback_host(host)) << host;
  }
  for (const char* host : {"", "localhost.example", "127.0.0.1.example:9", "localhost:9@example"}) {
    EXPECT_FALSE(tools::is_loopback_host(host)) << host;
  }
}

// `spillway serve --http`, with hostile group names and some blocks spilled.
class Http : public ::testing::Test {
 protected:
  void SetUp() override {
    const std::string before_port = "http://127.0.0.1:";
    ASSERT_TRUE(eventually([&] { return occurrences(serve_.out(), before_port) > 0; }))
        << serve_.err();
    port_ = std::stoi(serve_.out().substr(serve_.out().find(before_port) + before_port.size()));
    const Client client = Client::attach(store_).value();
    for (const std::string& name : kHostileNames) {
      ASSERT_OK(client.put(name, pattern(kMiB, 1), {.group = name}));
    }
  }

  void TearDown() override {
    EXPECT_OK(coordinator::stop_store(store_));
    EXPECT_EQ(serve_.wait().status, 0);
  }

  RunningCommand serve(const std::string& store, const std::string& address) const {
    return start_spillway({"serve", "--store", store, "--memory", "4m", "--spill-dir",
                           scratch_.path(), "--http", address});
  }
  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }

  std::string ask(const std::string& request_line, const std::string& headers) const {
    const os::Descriptor fd(socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_in server{AF_INET, htons(port_), {htonl(INADDR_LOOPBACK)}, {}};
    EXPECT_EQ(connect(fd.get(), reinterpret_cast<const sockaddr*>(&server), sizeof server), 0);
    const std::string request = request_line + " HTTP/1.1\r\n" + headers + "\r\n\r\n";
    EXPECT_EQ(write(fd.get(), request.data(), request.size()), std::ssize(request));
    std::string response;
    char buffer[4096];
    for (ssize_t got = 0; (got = read(fd.get(), buffer, sizeof buffer)) > 0;)
      response.append(buffer, got);
    return response;
  }

  std::string body_of(const std::string& path, const std::string& headers = "") const {
    const std::string response = ask("GET " + path, "Host: " + address() + headers);
    EXPECT_THAT(response, StartsWith("HTTP/1.1 200"));
    return response.substr(response.find("\r\n\r\n") + 4);
  }

 private:
  ScratchDirectory scratch_;
  std::string store_ = unique_store_name();
  RunningCommand serve_ = serve(store_, "127.0.0.1:0");
  int port_ = 0;
};

TEST_F(Http, ServesTheStatusWholeAndUncompressed) {
  const auto json = nlohmann::json::parse(
      body_of("/status.json", "\r\nAccept-Encoding: br, gzip\r\nRange: bytes=0-9"));
  std::vector<std::string> groups;
  for (const auto& group : json["groups"]) groups.push_back(group["name"]);
  EXPECT_THAT(groups, ::testing::UnorderedElementsAreArray(kHostileNames));
  EXPECT_GT(json["disk"]["write_latency"]["p50_ns"], 0);
}

TEST_F(Http, RangesAndEncodingsChangeNeitherHeadersNorBody) {
  const std::string host = "Host: localhost";
  const std::string plain = ask("GET /", host);
  const std::size_t body = plain.find("\r\n\r\n") + 4;
  const std::string length = "Content-Length: " + std::to_string(plain.size() - body) + "\r\n";
  EXPECT_THAT(plain, HasSubstr(length));
  EXPECT_EQ(occurrences(plain, "Content-Length"), 1);
  EXPECT_EQ(occurrences(plain, "Content-Type: "), 1);
  for (const char* wish : {"Range: bytes=0-9", "Range: bytes=0-1,5-6", "Range: bytes=9999999-",
                           "Accept-Encoding: gzip", "Accept-Encoding: br"}) {
    EXPECT_TRUE(ask("GET /", host + "\r\n" + wish) == plain) << wish;
  }
  const std::string head = ask("HEAD /", host);
  EXPECT_THAT(head, HasSubstr(length));
  EXPECT_THAT(head, ::testing::EndsWith("\r\n\r\n"));
  EXPECT_THAT(ask("NONSENSE", host), StartsWith("HTTP/1.1 400"));
}

TEST_F(Http, MetricsPassPromtool) {
  const std::string metrics = body_of("/metrics");
  EXPECT_THAT(metrics, HasSubstr("\nspillway_puts_total 7\n"));
  EXPECT_THAT(metrics, HasSubstr(R"(spillway_group_memory_bytes{group="a\"b\\)"));
  if (!is_installed("promtool")) GTEST_SKIP() << "promtool is not installed";
  const auto result = RunningCommand({"promtool", "check", "metrics"}, {.input = metrics}).wait();
  EXPECT_EQ(result.status, 0) << result;
}

TEST_F(Http, RefusesForeignHostsWritesAndOtherPaths) {
  const std::string foreign = ask("GET /status.json", "Host: rebound.example");
  EXPECT_THAT(foreign, StartsWith("HTTP/1.1 403"));
  EXPECT_THAT(foreign, Not(HasSubstr("on_heap")));
  EXPECT_THAT(ask("DELETE /status.json", "Host: localhost"), StartsWith("HTTP/1.1 405"));
  EXPECT_THAT(ask("GET /blocks", "Host: localhost"), StartsWith("HTTP/1.1 404"));
}

TEST_F(Http, ABadAddressOrAPortInUseLeavesNoStore) {
  const std::string second = unique_store_name();
  const CommandResult in_use = serve(second, address()).wait();
  EXPECT_EQ(in_use.status, 7) << in_use;
  EXPECT_THAT(in_use.err, HasSubstr(address() + ": Address already in use"));
  EXPECT_EQ(serve(second, "4040").wait().status, 2);
  EXPECT_EQ(Client::attach(second).code(), Code::kNoStore);
}

}  // namespace
}  // namespace spillway::testing
