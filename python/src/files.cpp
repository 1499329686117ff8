#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "bindings.hpp"
#include "gil.hpp"

// What the caching helpers must know of files, where Python would be too slow.
namespace spillway::python {
namespace {

constexpr auto kFileEvents =
    std::to_array<std::string_view>({"open", "os.listdir", "os.scandir", "os.mkdir", "os.rename",
                                     "os.remove", "sqlite3.connect", "pickle.find_class"});

PyInterpreterState* listening_interpreter = nullptr;

// An audit hook stays for good, and hears of every id() call.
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

// It wraps for a time that was set to be centuries away.
std::uint64_t nanoseconds_of(timespec time) {
  return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
         static_cast<std::uint64_t>(time.tv_nsec);
}

// Whether it is a directory, its inode, its size and two times. None if it is no file either.
nb::object state_of(nb::handle path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&encoded)) == 0) {
    if (PyErr_ExceptionMatches(PyExc_ValueError) == 0) throw nb::python_error();
    PyErr_Clear();
    return nb::none();
  }
  const auto name = nb::steal<nb::bytes>(encoded);
  const char* text = name.c_str();
  struct stat status{};
  {
    const GilReleased released;
    if (::stat(text, &status) != 0) status.st_mode = 0;
  }
  if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) return nb::none();
  // Even those who only read an SQLite database create its log, and set that file's owner.
  if (std::string_view(text).ends_with("-wal")) {
    if (status.st_size == 0) return nb::none();
    status.st_ctim = status.st_mtim;
  }
  return nb::make_tuple(S_ISDIR(status.st_mode), status.st_ino, status.st_size,
                        nanoseconds_of(status.st_mtim), nanoseconds_of(status.st_ctim));
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("hear_file_events", hear_file_events);
  module.def("state_of", state_of);
}

}  // namespace spillway::python
