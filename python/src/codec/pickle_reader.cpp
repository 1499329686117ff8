#include <bit>
#include <cstring>

#include "python/src/codec/plain_pickle.hpp"
#include "python/src/interpreter/imported.hpp"

namespace spillway::python {
namespace {

using pickled::Op;
using namespace std::string_view_literals;

constinit Imported rebuild_array(pickled::kArrayModule, pickled::kArrayFunction);

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

bool ends_in_a_call(std::string_view program) { return program.ends_with("R\x94."); }

bool is_str(nb::handle object, const char* text) {
  return PyUnicode_CheckExact(object.ptr()) &&
         PyUnicode_CompareWithASCIIString(object.ptr(), text) == 0;
}

// Each step is false for what is beyond it, which may leave an error set.
class PlainReader {
 public:
  PlainReader(std::string_view program, std::span<const nb::object> buffers)
      : rest_(program), buffers_(buffers) {}

  nb::object read_whole() {
    for (Op op{}; take(op);) {
      if (op == Op::kStop && stack_.size() == 1 && marks_.empty()) return std::move(stack_.back());
      if (!step(op)) break;
    }
    PyErr_Clear();
    return {};
  }

 private:
  template <typename Number>
  bool take(Number& number) {
    if (rest_.size() < sizeof number) return false;
    std::memcpy(&number, rest_.begin(), sizeof number);
    rest_.remove_prefix(sizeof number);
    return true;
  }
  // Takes a number, and passes it on.
  template <typename Number, typename Use>
  bool with(const Use& use) {
    Number number{};
    return take(number) && use(number);
  }

  bool push(PyObject* made) {
    if (made != nullptr) stack_.push_back(nb::steal(made));
    return made != nullptr;
  }

  bool step(Op op) {
    const auto push_int = [&](auto number) { return push(PyLong_FromLongLong(number)); };
    const auto push_str = [&](std::size_t size) {
      return push_run(size, PyUnicode_FromStringAndSize);
    };
    const auto push_bytes = [&](std::size_t size) {
      return push_run(size, PyBytes_FromStringAndSize);
    };
    switch (op) {
      case Op::kProto:
        return with<std::uint8_t>([](auto protocol) { return protocol == pickled::kProtocol; });
      case Op::kFrame:
        return with<std::uint64_t>([&](auto size) { return size <= rest_.size(); });
      case Op::kNone:
        return push(Py_NewRef(Py_None));
      case Op::kNewTrue:
      case Op::kNewFalse:
        return push(Py_NewRef(op == Op::kNewTrue ? Py_True : Py_False));
      case Op::kBinInt1:
        return with<std::uint8_t>(push_int);
      case Op::kBinInt2:
        return with<std::uint16_t>(push_int);
      case Op::kBinInt:
        return with<std::int32_t>(push_int);
      case Op::kLong1:
        return with<std::uint8_t>(
            [&](auto size) { return size == 8 && with<std::int64_t>(push_int); });
      case Op::kBinFloat:
        return with<std::uint64_t>([&](auto bits) {
          return push(PyFloat_FromDouble(std::bit_cast<double>(__builtin_bswap64(bits))));
        });
      case Op::kShortBinUnicode:
        return with<std::uint8_t>(push_str);
      case Op::kBinUnicode:
        return with<std::uint32_t>(push_str);
      case Op::kShortBinBytes:
        return with<std::uint8_t>(push_bytes);
      case Op::kBinBytes:
        return with<std::uint32_t>(push_bytes);
      case Op::kEmptyList:
        return push(PyList_New(0));
      case Op::kEmptyDict:
        return push(PyDict_New());
      case Op::kEmptyTuple:
        return make_tuple(0);
      case Op::kTuple1:
      case Op::kTuple2:
      case Op::kTuple3:
        return make_tuple(static_cast<std::size_t>(op) - static_cast<std::size_t>(Op::kTuple1) + 1);
      case Op::kTuple:
        return make_tuple(count_to_mark());
      case Op::kMark:
        marks_.push_back(stack_.size());
        return true;
      case Op::kAppend:
      case Op::kAppends:
        return append(op == Op::kAppend ? 1 : count_to_mark());
      case Op::kSetItem:
      case Op::kSetItems:
        return set_items(op == Op::kSetItem ? 2 : count_to_mark());
      case Op::kMemoize:
        if (depth() != 0) memo_.push_back(stack_.back());
        return depth() != 0;
      case Op::kBinGet:
        return with<std::uint8_t>([&](std::size_t index) {
          return index < memo_.size() && push(memo_[index].inc_ref().ptr());
        });
      case Op::kNextBuffer:
        if (buffers_.empty()) return false;
        return push(std::exchange(buffers_, buffers_.subspan(1)).front().inc_ref().ptr());
      case Op::kStackGlobal:
        return find_array_function();
      case Op::kReduce:
        return call_array_function();
      default:
        return false;
    }
  }

  bool push_run(std::size_t size, PyObject* (*make)(const char*, Py_ssize_t)) {
    if (size > rest_.size()) return false;
    const char* run = rest_.begin();
    rest_.remove_prefix(size);
    return push(make(run, static_cast<Py_ssize_t>(size)));
  }

  // How many objects lie above the last mark.
  std::size_t depth() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }
  // Ends that mark. With none it is more than any step takes.
  std::size_t count_to_mark() {
    if (marks_.empty()) return stack_.size() + 1;
    const std::size_t count = depth();
    marks_.pop_back();
    return count;
  }
  // 0 is the top.
  PyObject* at(std::size_t down) const { return stack_[stack_.size() - 1 - down].ptr(); }
  bool drop(std::size_t count) {
    stack_.resize(stack_.size() - count);
    return true;
  }

  bool make_tuple(std::size_t count) {
    PyObject* tuple = count <= depth() ? PyTuple_New(static_cast<Py_ssize_t>(count)) : nullptr;
    if (tuple == nullptr) return false;
    for (std::size_t index = 0; index < count; ++index)
      PyTuple_SET_ITEM(tuple, index, Py_NewRef(at(count - 1 - index)));
    return drop(count) && push(tuple);
  }

  bool append(std::size_t count) {
    if (count >= depth() || !PyList_CheckExact(at(count))) return false;
    for (std::size_t left = count; left > 0; --left) {
      if (PyList_Append(at(count), at(left - 1)) != 0) return false;
    }
    return drop(count);
  }

  bool set_items(std::size_t count) {
    if (count >= depth() || count % 2 != 0 || !PyDict_CheckExact(at(count))) return false;
    for (std::size_t left = count; left > 0; left -= 2) {
      if (PyDict_SetItem(at(count), at(left - 1), at(left - 2)) != 0) return false;
    }
    return drop(count);
  }

  bool find_array_function() {
    return depth() >= 2 && is_str(at(1), pickled::kArrayModule) &&
           is_str(at(0), pickled::kArrayFunction) && drop(2) &&
           push(rebuild_array.get().inc_ref().ptr());
  }

  // No other function can be on the stack.
  bool call_array_function() {
    if (depth() < 2 || !PyTuple_CheckExact(at(0))) return false;
    PyObject* array = parking_at_shutdown([&] { return PyObject_CallObject(at(1), at(0)); });
    if (array == nullptr) throw nb::python_error();  // It may be a signal handler's.
    return drop(2) && push(array);
  }

  std::string_view rest_;
  std::span<const nb::object> buffers_;
  boost::container::small_vector<nb::object, 32> stack_;
  boost::container::small_vector<nb::object, 32> memo_;
  boost::container::small_vector<std::size_t, 8> marks_;
};

}  // namespace

nb::object read_plain_pickle(std::span<const std::byte> program,
                             std::span<const nb::object> buffers) {
  // It bounds the work that is in vain, and pickle reads a longer one as quickly.
  constexpr std::size_t kLongest = 8 * kKiB;
  const std::string_view text = as_text(program);
  const bool is_of_an_object = text.ends_with("ub.");  // Its attributes are set last.
  if (text.size() > kLongest || is_of_an_object) return {};
  return PlainReader(text, buffers).read_whole();
}

// It first names that function, and last calls what it first named.
bool is_pickle_of_bare_array(std::span<const std::byte> program) {
  constexpr std::size_t kAfterFrameHeader = 11;
  constexpr auto kNames = "\x8c\x0fspillway._codec\x94\x8c\x0drebuild_array"sv;
  const std::string_view text = as_text(program);
  return text.size() > kAfterFrameHeader && ends_in_a_call(text) &&
         text.substr(kAfterFrameHeader).starts_with(kNames);
}

}  // namespace spillway::python
