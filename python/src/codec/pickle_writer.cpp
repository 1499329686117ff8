#include <algorithm>
#include <bit>
#include <boost/container/static_vector.hpp>
#include <cstring>
#include <string>
#include <vector>

#include "python/src/codec/parts.hpp"
#include "python/src/codec/plain_pickle.hpp"

namespace spillway::python {
namespace {

using pickled::Op;
static_assert(std::endian::native == std::endian::little);

// Its `str`, if it is one of NumPy's own dtypes of numbers. Else empty.
std::string name_of_number_type(nb::handle dtype) {
  // The GIL guards it. Those dtypes are few, and never freed.
  static std::vector<std::pair<PyObject*, std::string>> known;
  for (const auto& [object, name] : known) {
    if (object == dtype.ptr()) return name;
  }
  if (nb::cast<int>(dtype.attr("isbuiltin")) != 1) return {};
  const std::string name(utf8(nb::getattr(dtype, "str")));
  const bool is_number = std::string_view("biufc").find(name.at(1)) != std::string_view::npos;
  return known.emplace_back(dtype.inc_ref().ptr(), is_number ? name : "").second;
}

class PlainWriter {
 public:
  PlainWriter(PickleBytes& program, Objects& arrays) : program_(program), arrays_(arrays) {}

  bool write_whole(PyObject* value) {
    emit(Op::kProto, pickled::kProtocol);
    if (!write(value, 0)) return false;
    emit(Op::kStop);
    return true;
  }

 private:
  // They bound the work that is in vain when a value turns out not to be plain.
  static constexpr Py_ssize_t kMostItems = 1024;
  static constexpr std::size_t kMostBytes = 32 * kKiB;
  static constexpr int kDeepest = 16;

  void append(const void* data, std::size_t size) {
    const std::size_t end = program_.size();
    program_.resize(end + size, boost::container::default_init);
    std::memcpy(program_.data() + end, data, size);
  }
  void emit(Op op) { program_.push_back(static_cast<std::byte>(op)); }
  template <typename Number>
  void emit(Op op, Number argument) {
    emit(op);
    append(&argument, sizeof argument);
  }

  bool write(PyObject* value, int depth) {
    if (value == Py_None || PyBool_Check(value)) {
      if (value == Py_None)
        emit(Op::kNone);
      else
        emit(value == Py_True ? Op::kNewTrue : Op::kNewFalse);
      return true;
    }
    if (PyLong_CheckExact(value)) {
      int overflow = 0;
      write_int(PyLong_AsLongLongAndOverflow(value, &overflow));
      return overflow == 0;
    }
    if (PyFloat_CheckExact(value)) {
      emit(Op::kBinFloat,
           __builtin_bswap64(std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(value))));
      return true;
    }
    if (const std::size_t index = place_in_memo(value); index < memo_.size()) {
      emit(Op::kBinGet, static_cast<std::uint8_t>(index));
      return true;
    }
    if (PyUnicode_CheckExact(value)) return write_str(value) && memoize(value);
    if (PyBytes_CheckExact(value)) {
      const auto size = static_cast<std::size_t>(PyBytes_GET_SIZE(value));
      return write_run(Op::kShortBinBytes, Op::kBinBytes, {PyBytes_AS_STRING(value), size}) &&
             memoize(value);
    }
    if (depth == kDeepest) return false;
    if (PyDict_CheckExact(value)) return write_dict(value, depth + 1);
    if (PyTuple_CheckExact(value)) return write_tuple(value, depth + 1);
    if (PyList_CheckExact(value)) return write_list(value, depth + 1);
    return depth > 0 && write_array(value);
  }

  // An object with one reference cannot be met twice.
  std::size_t place_in_memo(PyObject* value) const {
    if (Py_REFCNT(value) == 1) return memo_.size();
    return static_cast<std::size_t>(std::ranges::find(memo_, value) - memo_.begin());
  }
  bool memoize(PyObject* value) {
    if (Py_REFCNT(value) == 1) return true;
    if (memo_.size() == memo_.capacity()) return false;
    memo_.push_back(value);
    emit(Op::kMemoize);
    return true;
  }

  void write_int(std::int64_t number) {
    if (std::in_range<std::uint8_t>(number)) {
      emit(Op::kBinInt1, static_cast<std::uint8_t>(number));
    } else if (std::in_range<std::int32_t>(number)) {
      emit(Op::kBinInt, static_cast<std::int32_t>(number));
    } else {
      emit(Op::kLong1, std::uint8_t{sizeof number});
      append(&number, sizeof number);
    }
  }

  bool write_run(Op if_short, Op if_long, std::string_view run) {
    if (program_.size() + run.size() > kMostBytes) return false;
    if (std::in_range<std::uint8_t>(run.size())) {
      emit(if_short, static_cast<std::uint8_t>(run.size()));
    } else {
      emit(if_long, static_cast<std::uint32_t>(run.size()));
    }
    append(run.begin(), run.size());
    return true;
  }
  bool write_text(std::string_view text) {
    return write_run(Op::kShortBinUnicode, Op::kBinUnicode, text);
  }
  bool write_str(PyObject* value) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(value, &size);
    if (text != nullptr) return write_text({text, static_cast<std::size_t>(size)});
    PyErr_Clear();  // It has a lone surrogate.
    return false;
  }

  bool admits(Py_ssize_t items) { return (items_ += items) <= kMostItems; }

  bool write_items(PyObject* sequence, int depth, Op last) {
    const Py_ssize_t size = PySequence_Fast_GET_SIZE(sequence);
    if (!admits(size)) return false;
    emit(Op::kMark);
    for (Py_ssize_t index = 0; index < size; ++index) {
      if (!write(PySequence_Fast_GET_ITEM(sequence, index), depth)) return false;
    }
    emit(last);
    return true;
  }

  bool write_tuple(PyObject* tuple, int depth) {
    // One that is in the memo by now contains itself.
    return write_items(tuple, depth, Op::kTuple) && place_in_memo(tuple) == memo_.size() &&
           memoize(tuple);
  }

  bool write_list(PyObject* list, int depth) {
    emit(Op::kEmptyList);
    return memoize(list) && write_items(list, depth, Op::kAppends);
  }

  bool write_dict(PyObject* dict, int depth) {
    emit(Op::kEmptyDict);
    if (!admits(2 * PyDict_GET_SIZE(dict)) || !memoize(dict)) return false;
    emit(Op::kMark);
    PyObject* key = nullptr;
    PyObject* item = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &item) != 0;) {
      if (!write(key, depth) || !write(item, depth)) return false;
    }
    emit(Op::kSetItems);
    return true;
  }

  // Known by its name, so that NumPy need not be imported.
  bool write_array(PyObject* array) {
    const PyTypeObject* type = Py_TYPE(array);
    if (std::string_view(type->tp_name) != "numpy.ndarray") return false;
    static PyObject* const attribute = PyUnicode_InternFromString("dtype");
    const std::string dtype = name_of_number_type(nb::getattr(array, attribute));
    if (dtype.empty()) return false;
    const Borrowed buffer(array, PyBUF_STRIDES);
    if (!buffer.is_in_c_order() || !write_text(pickled::kArrayModule) ||
        !write_text(pickled::kArrayFunction))
      return false;
    for (const Op op : {Op::kStackGlobal, Op::kMark, Op::kNextBuffer}) emit(op);
    if (!write_text(dtype)) return false;
    emit(Op::kMark);
    for (const Py_ssize_t length : buffer.shape()) write_int(length);
    emit(Op::kTuple);
    if (!write_text("C")) return false;
    emit(Op::kTuple);
    emit(Op::kReduce);
    const bool fits = memoize(array);
    arrays_.push_back(nb::borrow(array));
    return fits;
  }

  PickleBytes& program_;
  Objects& arrays_;
  boost::container::static_vector<PyObject*, 128> memo_;
  Py_ssize_t items_ = 0;
};

}  // namespace

bool write_plain_pickle(nb::handle value, PickleBytes& program, Objects& arrays) {
  return PlainWriter(program, arrays).write_whole(value.ptr());
}

}  // namespace spillway::python
