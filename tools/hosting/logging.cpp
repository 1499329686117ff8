#include "tools/hosting/logging.hpp"

#include <fcntl.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "iouring/device/work_queue.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"
#include "shm/report/printable.hpp"
#include "tools/settings/text.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

// Whole lines, with users' text made safe. The file is opened for each write, so it can be rotated
// at any time, and a forked process that closes its descriptors can go on logging.
class LineSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit LineSink(std::string file) : file_(std::move(file)) {}

  Status append(std::string_view text) const {
    if (file_.empty()) return write_all(STDERR_FILENO, text, "standard error");
    const os::Descriptor log(open(file_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
    if (!log) return os::io_error(errno, "cannot open the --log-file " + file_);
    return write_all(log.get(), text, file_);
  }

  // While it has a queue, lines are written by that queue's thread.
  void set_queue(iouring::WorkQueue* queue) {
    const std::lock_guard guard(mutex_);
    queue_ = queue;
  }

 private:
  static constexpr std::size_t kMostQueued = 1U << 20U;

  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t formatted;
    formatter_->format(message, formatted);
    const std::string line = report::printable({formatted.data(), formatted.size() - 1}) + "\n";
    if (queue_ == nullptr) {
      (void)append(line);
    } else if (queued_bytes_ >= kMostQueued) {
      ++left_out_;
    } else {
      queued_bytes_ += line.size();
      queue_->post([this, line] { append_queued(line); });
    }
  }
  void flush_() override {}

  void append_queued(const std::string& line) {
    (void)append(line);
    queued_bytes_ -= line.size();
    if (queued_bytes_ != 0) return;
    if (const std::uint64_t count = left_out_.exchange(0); count != 0)
      (void)append(std::to_string(count) +
                   " lines are left out, as the log could not be written\n");
  }

  std::string file_;
  iouring::WorkQueue* queue_ = nullptr;
  std::atomic<std::size_t> queued_bytes_ = 0;
  std::atomic<std::uint64_t> left_out_ = 0;
};

void take_variable(const char* variable, std::string& target) {
  const char* value = std::getenv(variable);
  if (value != nullptr && *value != '\0') target = value;
}

}  // namespace

void add_log_options(Command& command, LogOptions& options) {
  command.text_option("--log-level", "LEVEL", options.level,
                      "debug, info, warn, error or off (" + options.level + ")");
  command.text_option("--log-file", "FILE", options.file,
                      "Append the coordinator's log to this file (standard error)");
  take_variable("SPILLWAY_LOG_LEVEL", options.level);
  take_variable("SPILLWAY_LOG_FILE", options.file);
}

Status start_logging(const LogOptions& options) {
  const std::string name = settings::lower_case(options.level);
  const auto level = spdlog::level::from_str(name);
  if (level == spdlog::level::off && name != "off") {
    return settings::invalid("--log-level: " + settings::in_quotes(options.level) +
                             " is not known; write debug, info, warn, error or off");
  }
  auto sink = std::make_shared<LineSink>(
      options.file.empty() ? "" : std::filesystem::absolute(options.file).string());
  if (const Status usable = sink->append(""); !usable) return settings::invalid(usable.message());

  auto logger = std::make_shared<spdlog::logger>("spillway", std::move(sink));
  logger->set_pattern("%Y-%m-%d %H:%M:%S.%e spillway %l: %v");
  logger->set_level(level);
  spdlog::set_default_logger(std::move(logger));
  return {};
}

Status with_log_in_background(const std::function<Status()>& work) {
  const auto sink = std::dynamic_pointer_cast<LineSink>(spdlog::default_logger()->sinks().front());
  if (!sink) return work();
  iouring::WorkQueue queue;
  if (Status started = queue.add_thread("log"); !started) return started;
  sink->set_queue(&queue);
  // The sink outlives the queue, also if `work` throws.
  const auto detach = [](LineSink* attached) { attached->set_queue(nullptr); };
  const std::unique_ptr<LineSink, decltype(detach)> guard(sink.get(), detach);
  return work();
}

}  // namespace spillway::tools
