#include <chrono>

#include "python/src/interpreter/bindings.hpp"
#include "python/src/interpreter/signals.hpp"

// What the Python source cannot do by itself, apart from calling the client.
namespace spillway::python {
namespace {

// Lets one thread end the call that another is making.
struct Cancellation {
  nb::object run(nb::handle call) const {
    const InterruptedBy interrupted_by(&requested);
    return call_python(call);
  }

  bool requested = false;
};

// For a time that Python uses itself, or that the client will see only later.
double seconds(nb::handle number, const char* what) {
  return std::chrono::duration<double>(to_timeout(number, what)).count();
}

}  // namespace

void bind_helpers(nb::module_& module) {
  nb::class_<Cancellation>(module, "Cancellation")
      .def(nb::init<>())
      .def("run", &Cancellation::run)
      .def_rw("requested", &Cancellation::requested);
  module.def("seconds", seconds, kAny, nb::arg());
}

}  // namespace spillway::python
