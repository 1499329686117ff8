#pragma once

#include <csignal>
#include <ctime>

#include "tests/torture/random.hpp"
#include "tests/torture/record.hpp"

namespace spillway::torture {

// A signal from outside mostly finds a worker asleep. This one lands inside the next call.
inline void raise_soon(int signal, Random& random) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = signal;
  timer_t timer{};
  const itimerspec when{{}, {0, static_cast<long>(1 + random.below(4000U << random.below(6)))}};
  if (::timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
      ::timer_settime(timer, 0, &when, nullptr) != 0) {
    throw Failure("cannot set a timer");
  }
}

}  // namespace spillway::torture
