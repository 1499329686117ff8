#include "python/src/codec/array_twins.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <memory>

namespace spillway::python {
namespace {

// Fails for a NumPy whose ABI is later than that of the headers. Arrays are then made in Python.
bool import_numpy() {
  if (PyArray_API != nullptr) return true;
  if (_import_array() == 0) return true;
  PyArray_API = nullptr;
  PyErr_Clear();
  return false;
}

// An array's base. It costs a fraction of a bound View, which is entered in a table of instances.
struct PinObject {
  PyObject base;
  View view;
};

void destroy_pin(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  std::destroy_at(&reinterpret_cast<PinObject*>(object)->view);
  PyObject_Free(object);
  Py_DECREF(type);
}

PyObject* new_pin(View view) {
  static PyObject* type = nullptr;  // The GIL guards it.
  if (type == nullptr) {
    std::array slots{PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(destroy_pin)},
                     PyType_Slot{0, nullptr}};
    PyType_Spec spec{"spillway._native.Pin", sizeof(PinObject), 0,
                     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
    type = PyType_FromSpec(&spec);
    if (type == nullptr) throw nb::python_error();
  }
  PinObject* pin = PyObject_New(PinObject, reinterpret_cast<PyTypeObject*>(type));
  if (pin == nullptr) throw nb::python_error();
  std::construct_at(&pin->view, std::move(view));
  return &pin->base;
}

}  // namespace

void ArrayTwins::learn(std::string_view block, nb::handle array) {
  if (!import_numpy()) return;
  constexpr std::size_t kPrefix = 10;  // It ends with the length of the rest of the header.
  const auto byte = [&](std::size_t at) -> std::size_t {
    return static_cast<unsigned char>(block[at]);
  };
  header_ = block.substr(0, kPrefix + byte(kPrefix - 2) + (byte(kPrefix - 1) << 8));
  block_size_ = block.size();
  array_type_ = nb::borrow(array.type());
  dtype_ = array.attr("dtype");
  shape_.clear();
  const nb::object shape = array.attr("shape");
  for (const nb::handle length : shape) shape_.push_back(nb::cast<Py_intptr_t>(length));
}

nb::object ArrayTwins::make(View view) const {
  constexpr int kReadOnlyInCOrder = 0;
  // Both calls take over a reference, to the dtype and to the pin, even when they fail.
  nb::object array = nb::steal(PyArray_NewFromDescr(
      reinterpret_cast<PyTypeObject*>(array_type_.ptr()),
      reinterpret_cast<PyArray_Descr*>(dtype_.inc_ref().ptr()), static_cast<int>(shape_.size()),
      shape_.data(), nullptr, const_cast<std::byte*>(view.bytes().data() + header_.size()),
      kReadOnlyInCOrder, nullptr));
  if (!array.is_valid()) throw nb::python_error();
  auto* made = reinterpret_cast<PyArrayObject*>(array.ptr());
  if (PyArray_SetBaseObject(made, new_pin(std::move(view))) != 0) throw nb::python_error();
  return array;
}

}  // namespace spillway::python
