#pragma once

#include <chrono>
#include <string>

namespace spillway::tools {

// One line on standard error, if that is a terminal and the work takes long enough to notice.
class ProgressLine {
 public:
  explicit ProgressLine(std::string label);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { erase(); }

  // From 0 to 1, which erases the line.
  void show(double done);
  void erase();

 private:
  std::string label_;
  std::chrono::steady_clock::time_point next_draw_;
  bool drawn_ = false;
};

}  // namespace spillway::tools
