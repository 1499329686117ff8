#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown by unwinding its
// stack. Through a destructor that aborts the process, so we park the thread, as later versions do.
namespace spillway::python {

// `call` must be one of Python's C functions, which throw nothing else.
template <typename Call>
auto parking_at_shutdown(const Call& call) noexcept {
  try {
    return call();
  } catch (...) {
    for (;;) pause();
  }
}

class GilReleased {
 public:
  GilReleased() : thread_(PyEval_SaveThread()) {}
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() {
    parking_at_shutdown([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_;
};

// For callbacks. The client runs them on the calling thread, whether or not that has the GIL.
class GilHeld {
 public:
  GilHeld() {
    // Once shutdown has begun, even asking is unsafe for any thread but the one that runs it.
    while (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) pause();
    state_ = parking_at_shutdown(PyGILState_Ensure);
  }
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;
  ~GilHeld() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

}  // namespace spillway::python
