#pragma once

#include <memory>
#include <string>

#include "spillway/status.hpp"
#include "tools/operator/http_address.hpp"

namespace spillway::tools {

// Serves a store's page, /status.json and /metrics, read-only, until it is destroyed.
class HttpServer {
 public:
  // Takes the port but starts no thread, so that a failure can come before there is a store.
  static Result<std::unique_ptr<HttpServer>> bind(HttpAddress address);
  ~HttpServer();

  // Starts threads. `store` is as in AttachOptions; while it cannot be read, the answer is 503.
  void start(const std::string& store);
  // With the port that was picked.
  std::string url() const;

 private:
  class Listener;
  HttpServer(std::unique_ptr<Listener> listener, HttpAddress address);

  std::unique_ptr<Listener> listener_;
  HttpAddress address_;
};

}  // namespace spillway::tools
