#include "tools/terminal/progress_line.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{200};

}  // namespace

ProgressLine::ProgressLine(std::string label)
    : label_(std::move(label)), next_draw_(std::chrono::steady_clock::now() + kProgressInterval) {}

void ProgressLine::show(double done) {
  if (done >= 1) return erase();
  const auto now = std::chrono::steady_clock::now();
  if (now < next_draw_ || ::isatty(STDERR_FILENO) == 0) return;
  next_draw_ = now + kProgressInterval;
  drawn_ = true;
  (void)write_all(STDERR_FILENO, fmt::format("\r{}: {}%", label_, static_cast<int>(done * 100)),
                  "standard error");
}

void ProgressLine::erase() {
  if (drawn_) (void)write_all(STDERR_FILENO, "\r\x1b[K", "standard error");
  drawn_ = false;
}

}  // namespace spillway::tools
