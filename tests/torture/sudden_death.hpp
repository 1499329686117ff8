#pragma once

#include <chrono>
#include <csignal>
#include <ctime>

#include "tests/torture/record.hpp"

namespace spillway::torture {

// A kill from outside mostly finds a worker asleep. This one lands inside the next call.
inline void die_in(std::chrono::nanoseconds delay) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  const itimerspec when{{}, {0, delay.count() + 1}};
  if (::timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
      ::timer_settime(timer, 0, &when, nullptr) != 0) {
    throw Failure("cannot set a timer");
  }
}

}  // namespace spillway::torture
