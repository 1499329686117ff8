#include "python/src/codec/kept_pickler.hpp"

#include <array>
#include <memory>

#include "python/src/interpreter/imported.hpp"

namespace spillway::python {
namespace {

constinit Imported reducer_for("spillway._pickling", "reducer_for");
constinit Imported reduce("spillway._pickling", "reduce");
constinit Imported new_survey("spillway._survey", "Survey");
constinit Imported pickler_into("spillway._codec", "pickler_into");

class KeptPickler {
 public:
  Pickled dump(nb::handle value) {
    call_python(dump_, value);
    Pickled pickled{take(program_), take(buffers_), {}};
    if (PyDict_GET_SIZE(attributes_.ptr()) != 0) pickled.survey = attributes_.attr("pop")("survey");
    return pickled;
  }
  void forget() const { call_python(clear_memo_); }

 private:
  static Objects take(const nb::list& list) {
    Objects objects;
    if (list.empty()) return objects;
    for (const nb::handle object : list) objects.push_back(nb::borrow(object));
    if (PyList_SetSlice(list.ptr(), 0, PY_SSIZE_T_MAX, nullptr) != 0) throw nb::python_error();
    return objects;
  }

  nb::list program_;
  nb::list buffers_;
  nb::object pickler_ = pickler_into(program_, buffers_);
  nb::object dump_ = pickler_.attr("dump");
  nb::object clear_memo_ = pickler_.attr("clear_memo");
  nb::object attributes_ = pickler_.attr("__dict__");
};

}  // namespace

bool is_of_no_library(nb::handle type) {
  // The last few of them, which it keeps alive. The GIL guards these.
  static std::array<PyObject*, 8> known{};
  static std::size_t learnt = 0;
  if (std::ranges::find(known, type.ptr()) != known.end()) return true;
  if (!reducer_for(type).is_none()) return false;
  Py_XDECREF(std::exchange(known[learnt++ % known.size()], type.inc_ref().ptr()));
  return true;
}

Pickled dump_with_kept_pickler(nb::handle value) {
  // Its memo never shrinks, and clearing a large one would slow down all later values.
  constexpr Py_ssize_t kLongestBeforeKeeping = 2 * kKiB;
  static KeptPickler* idle = nullptr;  // The GIL guards it.
  std::unique_ptr<KeptPickler> pickler(std::exchange(idle, nullptr));
  if (pickler == nullptr) pickler = std::make_unique<KeptPickler>();
  Pickled pickled = pickler->dump(value);
  if (pickled.program.size() == 1 &&
      PyObject_Length(pickled.program.front().ptr()) <= kLongestBeforeKeeping) {
    pickler->forget();
    if (idle == nullptr) idle = pickler.release();
  }
  return pickled;
}

nb::object reducer_override(nb::handle pickler, nb::handle value) {
  if (is_of_no_library(value.type())) return nb::borrow(Py_NotImplemented);
  if (!nb::hasattr(pickler, "survey")) nb::setattr(pickler, "survey", new_survey());
  return reduce(value, nb::getattr(pickler, "survey"));
}

}  // namespace spillway::python
