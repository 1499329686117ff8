#include "python/src/codec/decoding.hpp"

#include <array>

#include "python/src/codec/array_twins.hpp"
#include "python/src/codec/block.hpp"
#include "python/src/codec/plain_pickle.hpp"
#include "python/src/codec/writable.hpp"
#include "python/src/interpreter/imported.hpp"

namespace spillway::python {
namespace {

constinit Imported decode_in_python("spillway._codec", "decode");
constinit Imported expands_repeats("spillway._arrays", "expands_repeats");
constinit Imported pickle_loads("pickle", "loads");

nb::object load_pickle(std::span<const std::byte> program, const Objects& buffers) {
  static PyObject* const keywords = Py_BuildValue("(N)", PyUnicode_InternFromString("buffers"));
  const nb::handle loads = pickle_loads.get();
  nb::list list;
  for (const nb::object& buffer : buffers) list.append(buffer);
  // Pickle keeps nothing that refers to its input.
  const nb::object input = nb::steal(
      PyMemoryView_FromMemory(const_cast<char*>(reinterpret_cast<const char*>(program.data())),
                              std::ssize(program), PyBUF_READ));
  if (!input.is_valid()) throw nb::python_error();
  const std::array arguments{input.ptr(), list.ptr()};
  PyObject* value = parking_at_shutdown([&] {
    return PyObject_Vectorcall(loads.ptr(), arguments.data(), 1,
                               buffers.empty() ? nullptr : keywords);
  });
  if (value == nullptr) throw nb::python_error();
  return nb::steal(value);
}

class ExpandingRepeats {
 public:
  explicit ExpandingRepeats(bool expands)
      : token_(nb::steal(PyContextVar_Set(expands_repeats.get().ptr(), nb::bool_(expands).ptr()))) {
    if (!token_.is_valid()) throw nb::python_error();
  }
  ExpandingRepeats(const ExpandingRepeats&) = delete;
  ExpandingRepeats& operator=(const ExpandingRepeats&) = delete;
  ~ExpandingRepeats() {
    if (PyContextVar_Reset(variable_.ptr(), token_.ptr()) != 0) PyErr_WriteUnraisable(nullptr);
  }

 private:
  nb::handle variable_ = expands_repeats.get();
  nb::object token_;
};

nb::object unpickle(Block& block, const Reading& reading, bool keep_repeats) {
  const Extents extents = extents_of_parts(block.bytes());
  const auto program = block.bytes().subspan(extents.front().start, extents.front().size);
  const auto others = std::span(extents.data(), extents.size()).subspan(1);
  Objects buffers;
  if (!others.empty() && reading.in_place() && is_pickle_of_bare_array(program)) {
    for (const Extent extent : others) buffers.push_back(slice_of(block.memoryview(), extent));
  } else if (!others.empty()) {
    buffers = writable_parts(block, others, reading.copy);
  }
  if (nb::object value = read_plain_pickle(program, {buffers.data(), buffers.size()});
      value.is_valid())
    return value;
  if (reading.in_place()) return load_pickle(program, buffers);
  const ExpandingRepeats expanding(!keep_repeats);
  return load_pickle(program, buffers);
}

nb::object decode_generally(nb::handle name, View view, const Reading& reading) {
  const nb::int_ type(view.type());
  return decode_in_python(name, type, Block(std::move(view)).memoryview(), nb::bool_(reading.copy),
                          nb::bool_(reading.writable), nb::bool_(reading.allow_pickle));
}

nb::object view_array(nb::handle name, View view, const Reading& reading) {
  // Of the last few kinds. The GIL guards them, and they outlast the interpreter.
  static auto* const kinds = new std::array<ArrayTwins, 8>();
  static std::size_t learnt = 0;
  for (const ArrayTwins& twins : *kinds) {
    if (twins.match(view)) return twins.make(std::move(view));
  }
  const std::string_view bytes = view.text();
  nb::object array = decode_generally(name, std::move(view), reading);
  (*kinds)[learnt++ % kinds->size()].learn(bytes, array);
  return array;
}

}  // namespace

nb::object decode(nb::handle name, View view, const Reading& reading) {
  if (view.type() == kPickleType && reading.allow_pickle) {
    Block block(std::move(view));
    return unpickle(block, reading, false);
  }
  if (view.type() == kRawBytes && view.size() <= kMiB)
    return nb::bytes(view.bytes().data(), view.size());
  if (view.type() == ArrayTwins::kType && reading.in_place())
    return view_array(name, std::move(view), reading);
  return decode_generally(name, std::move(view), reading);
}

bool decodes_briefly(TypeTag type, std::span<const std::byte> bytes, bool copy) {
  constexpr std::size_t kLongest = 256 * kKiB;
  if (bytes.size() <= kLongest) return true;
  if (copy || type == kRawBytes) return false;
  return type != kPickleType || extents_of_parts(bytes).front().size <= kLongest;
}

nb::object unpickle_block(nb::handle block, bool copy, bool writable, bool keep_repeats) {
  Block whole(block);
  return unpickle(whole, {.copy = copy, .writable = writable}, keep_repeats);
}

}  // namespace spillway::python
