#include "tools/terminal/full_screen.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <tuple>

#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

// The alternate screen, with neither a cursor nor wrapping; and back.
constexpr const char* kEnterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr const char* kLeaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l";

constexpr std::array kScreenSignals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
volatile std::sig_atomic_t leave_requested = 0;
volatile std::sig_atomic_t suspend_requested = 0;

void note_screen_signal(int number) {
  if (number == SIGTSTP) {
    suspend_requested = 1;
  } else if (number != SIGWINCH) {
    leave_requested = 1;
  }
}

}  // namespace

// The signals stay blocked except inside ppoll(), so none falls between a check and the wait.
FullScreen::FullScreen() {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int number : kScreenSignals) sigaddset(&blocked, number);
  pthread_sigmask(SIG_BLOCK, &blocked, &original_mask_);
  for (const int number : kScreenSignals) std::signal(number, note_screen_signal);
  enter();
}

FullScreen::~FullScreen() {
  leave();
  pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr);
  for (const int number : kScreenSignals) std::signal(number, SIG_DFL);
}

void FullScreen::enter() {
  if (termios input{}; tcgetattr(STDIN_FILENO, &input) == 0) {
    original_input_ = input;
    input.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    input.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &input);
  }
  std::ignore = print(kEnterScreen);  // If the terminal is gone, draw() says so.
}

void FullScreen::leave() {
  std::ignore = print(kLeaveScreen);
  if (original_input_) tcsetattr(STDIN_FILENO, TCSANOW, &*original_input_);
}

ScreenSize FullScreen::size() {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_row == 0 || window.ws_col == 0) {
    return {24, 80};
  }
  return {window.ws_row, window.ws_col};
}

Status FullScreen::draw(const std::string& text) {
  // Erasing line by line spares the flicker of a blank screen.
  std::string frame = "\x1b[H\x1b[K";
  std::size_t row = 1;
  const std::size_t rows = size().rows;
  for (const char c : text) {
    if (c != '\n') {
      frame += c;
    } else if (row++ < rows) {  // A new line on the last row would scroll.
      frame += "\r\n\x1b[K";
    }
  }
  if (row <= rows) frame += "\x1b[J";
  return print(frame);
}

bool FullScreen::wait(Timeout timeout) {
  pollfd keyboard{original_input_ ? STDIN_FILENO : -1, POLLIN, 0};
  const timespec limit{timeout.count() / 1000, timeout.count() % 1000 * 1'000'000};
  if (ppoll(&keyboard, 1, &limit, &original_mask_) > 0) {
    char key = 0;
    if (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q') return false;
  }
  if (suspend_requested != 0) {
    suspend_requested = 0;
    leave();
    raise(SIGSTOP);
    enter();
  }
  return leave_requested == 0;
}

}  // namespace spillway::tools
