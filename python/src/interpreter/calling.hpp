#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "python/src/interpreter/gil.hpp"
#include "spillway/spillway.hpp"

// Calling the client from Python: arguments, the GIL, signals and errors.
namespace spillway::python {

namespace nb = nanobind;

// Valid while `text` lives. `what` names the argument in the TypeError.
std::string_view utf8(nb::handle text, const char* what = "a block's name");
std::vector<std::string> to_names(const nb::list& names);
inline bool is_true(nb::handle flag) {
  return flag.is(Py_True) || (!flag.is(Py_False) && static_cast<bool>(nb::bool_(flag)));
}
Timeout to_timeout(nb::handle number, const char* what = "wait");
// Takes the tuple (level, group, owned, replace, shared_only, ttl), which must outlive the result.
PutOptions to_put_options(const nb::tuple& options, TypeTag type = kRawBytes);
// With hooks that let signal handlers end a wait, and that pass warnings to `warnings`.
AttachOptions to_attach_options(std::string_view store, nb::handle timeout);

// The exception that fits a failure, not yet raised.
nb::object to_exception(const Status& status);
// Leaves that pending.
void set_error(const Status& status);
// Raises the exception that fits the status, or the one that Python code left pending meanwhile.
void check(const Status& status);

template <typename T>
T check(Result<T> result) {
  check(result.status());
  return std::move(result).value();
}

// Runs Python code, during which the interpreter may begin to shut down.
template <typename... Objects>
nb::object call_python(nb::handle function, const Objects&... objects) {
  const std::array<PyObject*, sizeof...(objects)> arguments{objects.ptr()...};
  PyObject* result = parking_at_shutdown([&] {
    return PyObject_Vectorcall(function.ptr(), arguments.data(), arguments.size(), nullptr);
  });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// Runs a call that may wait or copy, and checks what it returns.
template <typename Call>
auto without_gil(const Call& call) {
  return check([&] {
    const GilReleased released;
    return call();
  }());
}

}  // namespace spillway::python
