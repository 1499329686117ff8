#include "tools/operator/http_server.hpp"

#include <httplib.h>

#include <cerrno>
#include <optional>
#include <thread>

#include "iouring/device/quiet_thread.hpp"
#include "iouring/device/work_queue.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"
#include "shm/report/metrics.hpp"
#include "shm/report/monitor.hpp"
#include "tools/operator/dashboard_page.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

constexpr std::size_t kHttpThreads = 4;
// A silent client keeps a thread, and so our exit, waiting this long.
constexpr time_t kClientTimeoutSeconds = 2;

void refuse_request(httplib::Response& response, int status, const std::string& reason) {
  response.status = status;
  response.set_content(reason + "\n", "text/plain; charset=utf-8");
}

void answer_with_report(const Result<report::Monitor>& monitor,
                        std::string (*render)(const StoreReport&), const char* type,
                        httplib::Response& response) {
  const auto report = monitor ? monitor->report() : monitor.status();
  if (!report) return refuse_request(response, 503, report.message());
  response.set_content(render(*report), type);
}

void answer_request(const Result<report::Monitor>& monitor, const httplib::Request& request,
                    httplib::Response& response) {
  if (!is_loopback_host(request.get_header_value("Host"))) {
    refuse_request(response, 403, "the Host header must be localhost or a loopback address");
  } else if (request.method != "GET" && request.method != "HEAD") {
    response.set_header("Allow", "GET, HEAD");
    refuse_request(response, 405, "this server is read-only");
  } else if (request.path == "/") {
    response.set_content(std::string(dashboard_page()), "text/html; charset=utf-8");
  } else if (request.path == "/status.json") {
    answer_with_report(monitor, to_json, "application/json", response);
  } else if (request.path == "/metrics") {
    answer_with_report(monitor, report::to_metrics, "text/plain; version=0.0.4; charset=utf-8",
                       response);
  } else {
    refuse_request(response, 404, "there are only /, /status.json and /metrics");
  }
}

// httplib has no switch to keep it from spending seconds of the coordinator's time on Brotli, or
// from serving ranges of a text that differs each time. The request itself is not const.
void ask_for_whole_and_plain(const httplib::Request& request) {
  auto& changed = const_cast<httplib::Request&>(request);
  changed.ranges.clear();
  changed.headers.erase("Accept-Encoding");
}

// httplib's own pool ends the process if one of its threads is refused.
class Workers final : public httplib::TaskQueue {
  using Accepted = decltype(std::declval<TaskQueue>().enqueue({}));  // void in older versions.

 public:
  Status start() {
    Status started;
    while (started && queue_->threads() < kHttpThreads) started = queue_->add_thread("http");
    return started;
  }
  Accepted enqueue(std::function<void()> job) override {
    queue_->post(std::move(job));
    return static_cast<Accepted>(true);
  }
  void shutdown() override { queue_.reset(); }

 private:
  std::optional<iouring::WorkQueue> queue_{std::in_place};
};

}  // namespace

class HttpServer::Listener : public httplib::Server {
 public:
  Listener() {
    new_task_queue = [this] { return workers_.release(); };
    // The default, SO_REUSEPORT, would let two stores share a port without a word.
    set_socket_options([](socket_t socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    set_keep_alive_max_count(1);
    set_keep_alive_timeout(kClientTimeoutSeconds);
    set_read_timeout(kClientTimeoutSeconds);
    set_write_timeout(kClientTimeoutSeconds);
    set_default_headers({{"Cache-Control", "no-store"},
                         {"X-Content-Type-Options", "nosniff"},
                         {"Content-Security-Policy",
                          "default-src 'none'; script-src 'unsafe-inline'; style-src "
                          "'unsafe-inline'; connect-src 'self'; img-src data:"}});
  }

  // Server::stop() does nothing until the thread has begun to listen, so it could miss.
  ~Listener() override {
    const os::Descriptor socket(svr_sock_.exchange(INVALID_SOCKET));
    if (socket) shutdown(socket.get(), SHUT_RDWR);
    if (thread_.joinable()) thread_.join();
  }

  void start(const Result<report::Monitor>& monitor) {
    set_pre_routing_handler(
        [monitor](const httplib::Request& request, httplib::Response& response) {
          ask_for_whole_and_plain(request);
          answer_request(monitor, request, response);
          return HandlerResponse::Handled;
        });
    const Status started = workers_->start();
    // It must take no signals, as httplib takes an interrupted accept() for a fatal error.
    auto thread = started ? iouring::start_quiet_thread("http", [this] { serve(); }) : started;
    if (thread) {
      thread_ = std::move(*thread);
      return;
    }
    workers_.reset();
    warn("the HTTP server " + thread.message() + "; the store goes on without it");
  }

 private:
  void serve() {
    if (listen_after_bind()) return;
    svr_sock_ = INVALID_SOCKET;  // httplib has closed it.
    warn("the HTTP server has failed; the store goes on without it");
  }

  std::unique_ptr<Workers> workers_ = std::make_unique<Workers>();  // Until httplib takes them.
  std::thread thread_;
};

HttpServer::HttpServer(std::unique_ptr<Listener> listener, HttpAddress address)
    : listener_(std::move(listener)), address_(std::move(address)) {}

HttpServer::~HttpServer() = default;

Result<std::unique_ptr<HttpServer>> HttpServer::bind(HttpAddress address) {
  auto listener = std::make_unique<Listener>();
  int port = address.port;
  if (port == 0) {
    port = listener->bind_to_any_port(address.host, AI_NUMERICHOST);
  } else if (!listener->bind_to_port(address.host, port, AI_NUMERICHOST)) {
    port = -1;
  }
  if (port < 0) {
    return os::system_error(Code::kIo, errno, "cannot listen on " + address.text(),
                            "give --http another port, or port 0 to have one picked");
  }
  address.port = static_cast<std::uint16_t>(port);
  return std::unique_ptr<HttpServer>(new HttpServer(std::move(listener), std::move(address)));
}

void HttpServer::start(const std::string& store) { listener_->start(report::Monitor::open(store)); }

std::string HttpServer::url() const { return "http://" + address_.text() + "/"; }

}  // namespace spillway::tools
