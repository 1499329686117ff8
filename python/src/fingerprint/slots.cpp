#include "python/src/interpreter/bindings.hpp"

// Reading many of a program's variables at once, as each call of a memoized function must. A slot
// is a tuple: a mapping or a tuple and a key, a function and the name of its code or its defaults,
// any object and the descriptor of one of its fields, or a cell and a name.
namespace spillway::python {
namespace {

PyObject* attribute_of(PyObject* function, PyObject* name) {
  const Py_UCS4 letter = PyUnicode_ReadChar(name, 2);  // Of __code__, __defaults__, __kwdefaults__.
  if (letter == 'c') return PyFunction_GetCode(function);
  return letter == 'd' ? PyFunction_GetDefaults(function) : PyFunction_GetKwDefaults(function);
}

nb::object read(nb::handle slot, nb::handle unset) {
  if (!PyTuple_Check(slot.ptr()) || PyTuple_GET_SIZE(slot.ptr()) != 2)
    throw nb::type_error("a slot is a tuple of two");
  PyObject* holder = PyTuple_GET_ITEM(slot.ptr(), 0);
  PyObject* key = PyTuple_GET_ITEM(slot.ptr(), 1);
  nb::object value;
  if (PyDict_CheckExact(holder)) {
    value = nb::borrow(PyDict_GetItemWithError(holder, key));
  } else if (PyCell_Check(holder)) {
    value = nb::steal(PyCell_Get(holder));
  } else if (PyFunction_Check(holder) && PyUnicode_Check(key)) {
    value = nb::borrow(attribute_of(holder, key));
  } else {
    const bool is_field =
        Py_IS_TYPE(key, &PyMemberDescr_Type) || Py_IS_TYPE(key, &PyGetSetDescr_Type);
    value = nb::steal(is_field ? Py_TYPE(key)->tp_descr_get(key, holder, nullptr)
                               : PyObject_GetItem(holder, key));
  }
  if (value.is_valid()) return value;
  PyErr_Clear();
  return nb::borrow(unset);
}

nb::list read_all(const nb::list& slots, nb::handle unset) {
  nb::list values;
  for (const nb::handle slot : slots) values.append(read(slot, unset));
  return values;
}

// Whether each has the very object that stands in its place in `expected`.
[[gnu::flatten]] bool still_hold(const nb::list& slots, const nb::list& expected,
                                 nb::handle unset) {
  for (std::size_t at = 0; at < slots.size() && at < expected.size(); ++at) {
    if (!read(PyList_GET_ITEM(slots.ptr(), at), unset).is(PyList_GET_ITEM(expected.ptr(), at)))
      return false;
  }
  return true;
}

}  // namespace

void bind_slots(nb::module_& module) {
  module.def("read_all", read_all);
  module.def("still_hold", still_hold);
}

}  // namespace spillway::python
