#include <algorithm>
#include <array>
#include <string_view>

#include "bindings.hpp"

// An audit hook stays for good, and hears of every id() call. In C++ that costs next to nothing.
namespace spillway::python {
namespace {

constexpr auto kFileEvents = std::to_array<std::string_view>(
    {"open", "os.listdir", "os.scandir", "os.mkdir", "os.rename", "os.remove"});

PyInterpreterState* listening_interpreter = nullptr;

int pass_on_file_event(const char* event, PyObject* arguments, void* listener) {
  if (std::ranges::find(kFileEvents, event) == kFileEvents.end() || Py_IsInitialized() == 0 ||
      PyInterpreterState_Get() != listening_interpreter) {
    return 0;
  }
  PyObject* result =
      PyObject_CallFunction(static_cast<PyObject*>(listener), "sO", event, arguments);
  Py_XDECREF(result);
  return result == nullptr ? -1 : 0;
}

// Calls `listener(event, arguments)` from now on, before each such operation.
void hear_file_events(nb::handle listener) {
  listening_interpreter = PyInterpreterState_Get();
  if (PySys_AddAuditHook(pass_on_file_event, listener.inc_ref().ptr()) != 0)
    throw nb::python_error();
}

}  // namespace

void bind_file_events(nb::module_& module) { module.def("hear_file_events", hear_file_events); }

}  // namespace spillway::python
