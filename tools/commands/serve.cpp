#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <cstdlib>
#include <filesystem>

#include "shm/coordinator/persist/data_directory.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"
#include "shm/report/deleted_stores.hpp"
#include "shm/report/monitor.hpp"
#include "shm/report/notices.hpp"
#include "shm/report/printable.hpp"
#include "tools/cli/store_flags.hpp"
#include "tools/commands/commands.hpp"
#include "tools/hosting/logging.hpp"
#include "tools/hosting/serving.hpp"
#include "tools/operator/http_server.hpp"
#include "tools/terminal/carve_up_text.hpp"
#include "tools/terminal/output.hpp"
#include "tools/terminal/progress_line.hpp"

namespace spillway::tools {
namespace {

struct ServeOptions {
  std::string store;
  std::string persist;
  StoreFlags flags;
  LogOptions log{.level = "info"};
  bool keep = false;
  bool detach = false;
  std::uint64_t exit_with = 0;
  std::optional<HttpAddress> http;
};

// systemd's readiness protocol: one datagram to the Unix socket that it names.
void notify_service_manager(const std::string& state) {
  const char* variable = std::getenv("NOTIFY_SOCKET");
  const std::string_view path = variable == nullptr ? "" : variable;
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.empty() || path.size() > sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path.front() == '@') address.sun_path[0] = '\0';
  const os::Descriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (sendto(sender.get(), state.data(), state.size(), MSG_NOSIGNAL,
             reinterpret_cast<const sockaddr*>(&address),
             static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size())) < 0) {
    warn(os::io_error(errno, "cannot report readiness to $NOTIFY_SOCKET").message());
  }
}

std::string greeting(const coordinator::Coordinator& coordinator,
                     const Result<StoreReport>& report) {
  std::string text = fmt::format("{} store {} (coordinator pid {})\n",
                                 coordinator.adopted() ? "Adopted" : "Serving",
                                 report::printable(coordinator.store()), getpid());
  const alloc::CarveUp& first = coordinator.sizes();
  text += carve_up_text({.reserved = first.reserved, .user = first.user, .pools = {}});
  if (!report) return text;
  text += pools_text(*report);
  text += labelled_row("directory", directory_text(*report));
  text += labelled_row("workers", fmt::format("up to {}", report->max_workers));
  text += labelled_row("huge pages", report->huge_pages ? "yes" : "no");
  text += labelled_row("disk I/O", fmt::format("{}, {}{}", report->disk.backend,
                                               report->disk.direct ? "direct" : "buffered",
                                               report->disk.compress ? ", LZ4" : ""));
  for (const std::string& directory : report->disk.directories) {
    text += labelled_row("spill directory", report::printable(directory));
  }
  if (report->read_only)
    text += labelled_row("read-only", "yes, as its directory cannot be written");
  return text;
}

// No other command can find such a store, so "in use" would be a dead end.
Status blame_deleted_store(Status refusal, const std::string& directory) {
  if (refusal.code() != Code::kAlreadyExists || directory.empty()) return refusal;
  for (const report::DeletedStore& deleted : report::find_deleted_stores()) {
    if (deleted.directory == directory)
      return {refusal.code(), directory + " is still in use: " + deleted.explanation()};
  }
  return refusal;
}

// A signal gives up an upgrade. Left for later, it would remove the store that was just upgraded.
Result<std::unique_ptr<coordinator::Coordinator>> start_coordinator(coordinator::StoreConfig config,
                                                                    const SignalQueue& signals) {
  const auto shown_on = [&signals](ProgressLine& line) {
    return [&signals, &line](double done) {
      line.show(done);
      return !signals.next(Timeout::zero());
    };
  };
  ProgressLine upgrading("Upgrading the store");
  ProgressLine reopening("Reopening the store");
  config.on_upgrade_progress = shown_on(upgrading);
  config.on_reopen_progress = shown_on(reopening);
  return coordinator::Coordinator::start(config);
}

Status serve_here(const ServeOptions& options, const coordinator::StoreConfig& config,
                  const Ready& ready) {
  using Exit = coordinator::Coordinator::Exit;
  std::optional<ProcessWatch> owner;
  if (options.exit_with != 0) {
    auto watch = ProcessWatch::open(static_cast<pid_t>(options.exit_with));
    if (!watch) return {watch.code(), "--exit-with: " + watch.message()};
    owner = *std::move(watch);
  }
  const SignalQueue signals = stop_signals();
  // Before the store, which a port in use must not leave behind.
  const auto http = options.http ? HttpServer::bind(*options.http) : nullptr;
  if (!http) return http.status();
  const auto coordinator = start_coordinator(config, signals);
  if (!coordinator) return blame_deleted_store(coordinator.status(), config.persist);
  const auto announce = [&] {
    const auto monitor = report::Monitor::open((*coordinator)->store());
    const auto report = monitor ? monitor->report() : monitor.status();
    const std::string notice = report ? figures::volatile_directory_notice(*report) : "";
    if (!notice.empty()) warn(notice);
    warn_if_deleted(config.store);
    std::string text = greeting(**coordinator, report);
    if (HttpServer* server = http->get()) {
      server->start((*coordinator)->store());
      text += labelled_row("status page", server->url());
    }

    // The store is worth serving even if nobody reads this.
    (void)print(text);
    notify_service_manager(fmt::format("READY=1\nMAINPID={}", getpid()));
    ready();
  };
  return serve_until_stopped(**coordinator, signals,
                             options.keep ? Exit::kKeepStore : Exit::kRemoveStore,
                             owner ? &*owner : nullptr, announce);
}

Status serve_detached(const ServeOptions& options, const coordinator::StoreConfig& config) {
  const auto daemon = [&](const Ready& ready) {
    setsid();
    if (chdir("/") != 0) return os::io_error(errno, "cannot leave the working directory");
    bool detached = false;
    Status outcome = serve_here(options, config, [&] {
      redirect_to_null({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO});
      detached = true;
      ready();
    });
    if (!outcome && detached) spdlog::error("{}", outcome.message());  // Nobody else hears of it.
    return outcome;
  };
  return start_service(daemon).status();
}

std::string shell_word(const std::string& text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("/._-:").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

// What belongs to this process and not to the store, so that the next one must be told again.
std::string restart_flags(const ServeOptions& options, const iouring::SpillOptions& spill) {
  std::string flags;
  if (options.detach) flags += " --detach";
  if (options.keep) flags += " --keep";
  if (options.exit_with != 0) flags += fmt::format(" --exit-with {}", options.exit_with);
  if (options.http) flags += " --http " + shell_word(options.http->text());
  if (spill.backend == iouring::Backend::kUring) flags += " --io uring";
  if (spill.backend == iouring::Backend::kThreads) flags += " --io threads";
  if (spill.mode == iouring::SpillMode::kDirect) flags += " --spill-mode direct";
  if (spill.mode == iouring::SpillMode::kBuffered) flags += " --spill-mode buffered";
  if (options.log.level != "info") flags += " --log-level " + shell_word(options.log.level);
  if (!options.log.file.empty()) {
    std::error_code ignored;
    flags += " --log-file " + shell_word(std::filesystem::absolute(options.log.file, ignored));
  }
  return flags;
}

Status serve(const ServeOptions& options) {
  auto config = options.flags.resolve();
  if (!config) return config.status();
  config->store = options.store;
  config->restart_flags = restart_flags(options, config->spill);
  if (!options.persist.empty()) config->persist = coordinator::resolved_path(options.persist);
  if (Status logging = start_logging(options.log); !logging) return logging;
  std::signal(SIGPIPE, SIG_IGN);
  return options.detach ? serve_detached(options, *config) : serve_here(options, *config, [] {});
}

}  // namespace

void add_serve(Command& root) {
  Command& command = root.subcommand("serve", "Start a store, or adopt one whose coordinator died");
  auto& options = command.state<ServeOptions>();
  command.store_option(options.store);
  if (const char* variable = std::getenv("SPILLWAY_PERSIST")) options.persist = variable;
  command.option("--persist", "DIR",
                 "Keep the store here, or reopen it; read-only if DIR is ($SPILLWAY_PERSIST)",
                 [&options](const std::string& text) {
                   options.persist = text;
                   return text.empty() ? Status(Code::kInvalidArgument, "the directory is missing")
                                       : Status();
                 });
  command.flag("--detach", options.detach, "Go on in the background once the store is ready");
  command.flag("--keep", options.keep, "On SIGINT or SIGTERM, leave the store for the next serve");
  command.count_option("--exit-with", options.exit_with,
                       "Stop the store when this process ends, however it does", 1, INT32_MAX);
  command.parameters.back().value_name = "PID";
  command.option("--http", "ADDRESS:PORT", "Serve a status page and metrics on a loopback address",
                 [&options](const std::string& text) {
                   const auto address = HttpAddress::parse(text);
                   if (address) options.http = *address;
                   return address.status();
                 });
  add_log_options(command, options.log);
  options.flags.add_to(command);
  command.examples =
      "spillway serve --memory 2g --http 127.0.0.1:4040\n"
      "spillway serve --store jobs --on-heap 4g --off-heap 1g --spill-dir /mnt/nvme --detach\n"
      "spillway serve --memory 2g --persist /data/cache --when-full evict\n"
      "spillway serve --conf spark-defaults.conf --keep";
  command.run = [&options] { return finish(serve(options)); };
}

}  // namespace spillway::tools
