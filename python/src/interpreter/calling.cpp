#include "python/src/interpreter/calling.hpp"

#include <cmath>
#include <string>

#include "python/src/interpreter/imported.hpp"
#include "python/src/interpreter/signals.hpp"

namespace spillway::python {
namespace {

// The class in spillway._errors.
const char* exception_name(Code code) {
  switch (code) {
    case Code::kNotFound:
      return "NotFoundError";
    case Code::kInvalidArgument:
      return "InvalidArgumentError";
    case Code::kNoMemory:
      return "NoMemoryError";
    case Code::kNoSpace:
      return "NoSpaceError";
    case Code::kAlreadyExists:
      return "AlreadyExistsError";
    case Code::kTimedOut:
      return "TimedOutError";
    case Code::kNoStore:
      return "NoStoreError";
    case Code::kIo:
      return "IoError";
    case Code::kCorrupt:
      return "CorruptError";
    case Code::kWrongType:
      return "WrongTypeError";
    case Code::kPermissionDenied:
      return "PermissionDeniedError";
    case Code::kIncompatible:
      return "IncompatibleError";
    default:
      return "Error";
  }
}

// A message may quote a path, which need not be UTF-8.
nb::object to_text(std::string_view message) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is given.
  PyObject* text = PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace");
  if (text == nullptr) throw nb::python_error();
  return nb::steal(text);
}

void warn(std::string_view message) {
  const GilHeld gil;
  const nb::error_scope pending;
  if (PyErr_WarnFormat(PyExc_RuntimeWarning, 2, "%s", std::string(message).c_str()) != 0) {
    PyErr_WriteUnraisable(nullptr);  // The call goes on, so it cannot fail for a warning.
  }
}

}  // namespace

std::string_view utf8(nb::handle text, const char* what) {
  if (!PyUnicode_Check(text.ptr())) {
    PyErr_Format(PyExc_TypeError, "%s must be a str, not %s", what, Py_TYPE(text.ptr())->tp_name);
    throw nb::python_error();
  }
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (data == nullptr) throw nb::python_error();
  return {data, static_cast<std::size_t>(size)};
}

std::vector<std::string> to_names(const nb::list& names) {
  std::vector<std::string> texts;
  texts.reserve(names.size());
  for (const nb::handle name : names) texts.emplace_back(utf8(name));
  return texts;
}

Timeout to_timeout(nb::handle number, const char* what) {
  constexpr double kCentury = 100 * 365.25 * 24 * 3600;
  static PyObject* const zero = PyLong_FromLong(0);
  if (number.is(zero)) return Timeout::zero();  // The usual wait, which would be made a float.
  const double seconds = PyFloat_AsDouble(number.ptr());
  if (seconds == -1 && PyErr_Occurred() != nullptr) {
    if (PyErr_ExceptionMatches(PyExc_TypeError) != 0) {
      PyErr_Format(PyExc_TypeError,
                   "%s must be a number of seconds, or math.inf for no limit, not %s", what,
                   Py_TYPE(number.ptr())->tp_name);
    }
    throw nb::python_error();
  }
  if (std::isnan(seconds) || seconds < 0) {
    check(Status(Code::kInvalidArgument, std::string(what) + " cannot be " +
                                             nb::str(number).c_str() +
                                             " seconds; give more, or math.inf for no limit"));
  }
  if (seconds > kCentury) return kForever;
  return Timeout(static_cast<Timeout::rep>(std::ceil(seconds * 1000)));
}

PutOptions to_put_options(const nb::tuple& options, TypeTag type) {
  if (PyTuple_GET_SIZE(options.ptr()) != 6) throw nb::type_error("a put has six options");
  const auto option = [&](int index) -> nb::handle {
    return PyTuple_GET_ITEM(options.ptr(), index);
  };
  PutOptions result{.owned = is_true(option(2)),
                    .replace = is_true(option(3)),
                    .type = type,
                    .shared_only = is_true(option(4))};
  if (!option(0).is_none()) result.level = check(parse_level(utf8(option(0), "a level")));
  if (!option(1).is_none()) result.group = utf8(option(1), "a group");
  if (!option(5).is_none()) {
    const Timeout ttl = to_timeout(option(5), "ttl");
    if (ttl != kForever) result.ttl = ttl;
  }
  return result;
}

AttachOptions to_attach_options(std::string_view store, nb::handle timeout) {
  return {.store = std::string(store),
          .timeout = to_timeout(timeout, "timeout"),
          .on_warning = warn,
          .interrupted = interrupted};
}

nb::object to_exception(const Status& status) {
  static constinit Imported classes("spillway._errors", "__dict__");
  return classes.get()[exception_name(status.code())](to_text(status.message()));
}

void set_error(const Status& status) {
  const nb::object exception = to_exception(status);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

void check(const Status& status) {
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  if (status.ok()) return;
  if (status.code() == Code::kInterrupted) {  // With no exception, so for one of the other reasons.
    check(Status(Code::kInvalidArgument,
                 "the call was cut short: its handle was aborted or closed meanwhile, or this is "
                 "a child that was forked inside it"));
  }
  set_error(status);
  throw nb::python_error();
}

}  // namespace spillway::python
