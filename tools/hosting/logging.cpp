#include "tools/hosting/logging.hpp"

#include <fcntl.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "iouring/device/quiet_thread.hpp"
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

  // While this is set, lines are left for write_queued().
  void set_queueing(bool queueing) {
    const std::lock_guard guard(mutex_);
    queueing_ = queueing;
    wake_.notify_one();
  }

  // Returns once queueing has ended and all is written.
  void write_queued() {
    for (std::unique_lock guard(mutex_);; guard.lock()) {
      wake_.wait(guard, [this] { return !queueing_ || !queued_.empty(); });
      if (queued_.empty()) return;
      std::string lines = std::exchange(queued_, {});
      if (const std::uint64_t count = std::exchange(left_out_, 0); count != 0)
        lines += std::to_string(count) + " lines are left out, as the log could not be written\n";
      guard.unlock();
      (void)append(lines);
    }
  }

 private:
  static constexpr std::size_t kMostQueued = 1U << 20U;

  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t formatted;
    formatter_->format(message, formatted);
    const std::string line = report::printable({formatted.data(), formatted.size() - 1}) + "\n";
    if (!queueing_) {
      (void)append(line);
    } else if (queued_.size() >= kMostQueued) {
      ++left_out_;
    } else {
      queued_ += line;
      wake_.notify_one();
    }
  }
  void flush_() override {}

  std::string file_;
  std::condition_variable wake_;
  bool queueing_ = false;
  std::string queued_;
  std::uint64_t left_out_ = 0;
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
  sink->set_queueing(true);
  auto writer = iouring::start_quiet_thread("log", [&sink] { sink->write_queued(); });
  Status outcome = writer ? work() : writer.status();
  sink->set_queueing(false);
  if (writer) writer->join();
  return outcome;
}

}  // namespace spillway::tools
