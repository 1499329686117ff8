#include "python/src/interpreter/guarded.hpp"

#include <chrono>

namespace spillway::python {

bool Turnstile::enter() {
  constexpr auto kBetweenSignalChecks = std::chrono::milliseconds(50);
  if (inherited() || inside_ == std::this_thread::get_id()) return false;
  for (bool entered = mutex_.try_lock(); !entered;) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (inherited() || Py_IsInitialized() == 0) return false;
    const GilReleased released;
    entered = mutex_.try_lock_for(kBetweenSignalChecks);
  }
  inside_ = std::this_thread::get_id();
  return true;
}

void Turnstile::leave() {
  inside_ = {};
  mutex_.unlock();
}

Status Turnstile::refusal(const char* what) const {
  const char* reason =
      inherited() ? " was made before fork() and belongs to the parent process; make a new one "
                    "from the store"
                  : " is in use by a call that this signal handler or finalizer interrupted; "
                    "raise an exception to end that call, or let it return first";
  return {Code::kInvalidArgument, std::string("the ") + what + reason};
}

}  // namespace spillway::python
