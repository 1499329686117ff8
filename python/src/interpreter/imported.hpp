#pragma once

#include "python/src/interpreter/calling.hpp"

namespace spillway::python {

// An attribute of a Python module, which is imported on first use and then kept for good. The GIL
// guards it, as a static's own guard would deadlock with an import that releases the GIL.
class Imported {
 public:
  constexpr Imported(const char* module, const char* name) : module_(module), name_(name) {}

  nb::handle get() {
    if (object_ == nullptr) {
      const nb::object module =
          nb::steal(parking_at_shutdown([&] { return PyImport_ImportModule(module_); }));
      if (!module.is_valid()) throw nb::python_error();
      object_ = nb::getattr(module, name_).release().ptr();
    }
    return object_;
  }
  template <typename... Objects>
  nb::object operator()(const Objects&... objects) {
    return call_python(get(), objects...);
  }

 private:
  const char* module_;
  const char* name_;
  PyObject* object_ = nullptr;
};

}  // namespace spillway::python
