#include "array_twins.hpp"

#include <array>
#include <memory>

namespace spillway::python {
namespace {

// Three entries of NumPy's table of C functions, whose places are part of its ABI. Its headers
// would make NumPy a requirement of the build.
struct NumpyCalls {
  static constexpr std::size_t kAbiVersion = 0;
  static constexpr std::size_t kNewFromDescr = 94;
  static constexpr std::size_t kSetBaseObject = 282;
  static constexpr unsigned kNewestKnownAbi = 0x02000000;

  // They take over the references to the dtype and to the base, even when they fail.
  PyObject* (*new_array)(PyObject* type, PyObject* dtype, int dimensions, const Py_intptr_t* shape,
                         const Py_intptr_t* strides, const void* data, int flags,
                         PyObject* parent) = nullptr;
  int (*set_base)(PyObject* array, PyObject* base) = nullptr;
};

NumpyCalls numpy_calls;  // The GIL guards it.

bool find_numpy_calls() {
  if (numpy_calls.new_array != nullptr) return true;
  const auto modules = nb::borrow<nb::dict>(PyImport_GetModuleDict());
  for (const char* name : {"numpy._core._multiarray_umath", "numpy.core._multiarray_umath"}) {
    if (!modules.contains(name)) continue;
    const nb::object capsule = nb::getattr(modules[name], "_ARRAY_API", nb::none());
    if (PyCapsule_IsValid(capsule.ptr(), nullptr) == 0) continue;
    void** table = static_cast<void**>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
    const auto abi_version = reinterpret_cast<unsigned (*)()>(table[NumpyCalls::kAbiVersion]);
    if (abi_version() > NumpyCalls::kNewestKnownAbi) return false;
    numpy_calls = {
        reinterpret_cast<decltype(NumpyCalls::new_array)>(table[NumpyCalls::kNewFromDescr]),
        reinterpret_cast<decltype(NumpyCalls::set_base)>(table[NumpyCalls::kSetBaseObject])};
    return true;
  }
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
  if (!find_numpy_calls()) return;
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
  nb::object array = nb::steal(numpy_calls.new_array(
      array_type_.ptr(), dtype_.inc_ref().ptr(), static_cast<int>(shape_.size()), shape_.data(),
      nullptr, view.bytes().data() + header_.size(), kReadOnlyInCOrder, nullptr));
  if (!array.is_valid()) throw nb::python_error();
  if (numpy_calls.set_base(array.ptr(), new_pin(std::move(view))) != 0) throw nb::python_error();
  return array;
}

}  // namespace spillway::python
