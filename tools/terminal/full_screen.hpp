#pragma once

#include <termios.h>

#include <csignal>
#include <optional>
#include <string>

#include "spillway/status.hpp"
#include "spillway/units.hpp"
#include "tools/terminal/screen_size.hpp"

namespace spillway::tools {

// Takes over the terminal on standard output, and gives it back as it was when this goes or the
// user suspends us. Signals that would end the process end wait() instead. One at a time.
class FullScreen {
 public:
  FullScreen();
  FullScreen(const FullScreen&) = delete;
  FullScreen& operator=(const FullScreen&) = delete;
  ~FullScreen();

  static ScreenSize size();
  // Replaces what is shown. Lines that are too long are cut.
  static Status draw(const std::string& text);
  // Returns early on a key or a new size. False if the user wants to leave.
  bool wait(Timeout timeout);

 private:
  void enter();
  void leave();

  sigset_t original_mask_{};
  std::optional<termios> original_input_;  // Empty if there is no keyboard.
};

}  // namespace spillway::tools
