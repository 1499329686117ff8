#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <deque>
#include <string_view>
#include <unordered_set>

#include "python/src/codec/parts.hpp"
#include "python/src/interpreter/bindings.hpp"
#include "python/src/interpreter/gil.hpp"

// What the caching helpers must know of files, where Python would be too slow.
namespace spillway::python {
namespace {

constexpr auto kFileEvents =
    std::to_array<std::string_view>({"open", "os.listdir", "os.scandir", "os.mkdir", "os.rename",
                                     "os.remove", "sqlite3.connect", "pickle.find_class"});

PyInterpreterState* listening_interpreter = nullptr;

// An audit hook stays for good, and hears of every id() call.
int pass_on_file_event(const char* event, PyObject* arguments, void* listener) {
  if (std::ranges::find(kFileEvents, event) == kFileEvents.end() || Py_IsInitialized() == 0 ||
      PyInterpreterState_Get() != listening_interpreter) {
    return 0;
  }
  PyObject* result =
      PyObject_CallFunction(static_cast<PyObject*>(listener), "sO", event, arguments);
  Py_XDECREF(result);
  return result == nullptr ? -1 : 0;
}

// Calls `listener(event, arguments)` from now on, before each such operation.
void hear_file_events(nb::handle listener) {
  listening_interpreter = PyInterpreterState_Get();
  if (PySys_AddAuditHook(pass_on_file_event, listener.inc_ref().ptr()) != 0)
    throw nb::python_error();
}

// It wraps for a time that was set to be centuries away.
std::uint64_t nanoseconds_of(timespec time) {
  return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
         static_cast<std::uint64_t>(time.tv_nsec);
}

// Whether it is a directory, its inode, its size and two times. None if it is no file either.
nb::object state_of(nb::handle path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&encoded)) == 0) {
    if (PyErr_ExceptionMatches(PyExc_ValueError) == 0) throw nb::python_error();
    PyErr_Clear();
    return nb::none();
  }
  const auto name = nb::steal<nb::bytes>(encoded);
  const char* text = name.c_str();
  struct stat status{};
  {
    const GilReleased released;
    if (::stat(text, &status) != 0) status.st_mode = 0;
  }
  if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) return nb::none();
  // Even those who only read an SQLite database create its log, and set that file's owner.
  if (std::string_view(text).ends_with("-wal")) {
    if (status.st_size == 0) return nb::none();
    status.st_ctim = status.st_mtim;
  }
  return nb::make_tuple(S_ISDIR(status.st_mode), status.st_ino, status.st_size,
                        nanoseconds_of(status.st_mtim), nanoseconds_of(status.st_ctim));
}

// Picks from very many strings the few that could name a file in one directory. A string's head is
// what stands before its first slash, with the slash that begins an absolute path.
template <typename Char>
class NameSieve {
 public:
  using Text = std::basic_string_view<Char>;

  // `heads` are joined by NULs, and encoded as the strings are. With none, any head passes.
  explicit NameSieve(const nb::bytes& heads) {
    Text rest(static_cast<const Char*>(heads.data()), heads.size() / sizeof(Char));
    if (rest.empty()) starts_.fill(true);
    for (const char sign : {'~', '$'}) std::fill_n(&starts_[sign << 8], 1 << 8, true);
    while (!rest.empty()) {
      const Text head = rest.substr(0, rest.find(Char{}));
      if (!head.empty()) starts_[start_of(head)] = true;
      heads_.insert(head);
      rest.remove_prefix(std::min(head.size() + 1, rest.size()));
    }
  }

  // The strings may be padded with NULs, and must outlive the sieve. The module is compiled for
  // size, which would leave several calls for each.
  [[gnu::flatten]] void offer(std::int64_t count, auto string_at) {
    for (std::int64_t at = 0; at < count; ++at) {
      if (const Text text = string_at(at); !text.empty() && starts_[start_of(text)]) examine(text);
    }
  }

  nb::list passed() const {
    nb::list names;
    for (const Text text : passed_)
      names.append(nb::bytes(text.data(), text.size() * sizeof(Char)));
    return names;
  }

 private:
  [[gnu::noinline]] void examine(Text text) {
    text = text.substr(0, std::min<std::size_t>(text.size(), PATH_MAX));
    text = text.substr(0, text.find(Char{}));
    if (text.empty() || text.size() == PATH_MAX) return;
    const Text head = text.substr(0, text.find(Char{'/'}, 1));
    const bool is_expanded = (text[0] == '~' || text[0] == '$') && head != text;
    if (heads_.empty() || is_expanded || heads_.contains(head)) passed_.insert(text);
  }

  // Two characters rule out nearly all strings, far sooner than a hash of the head does.
  static std::uint16_t start_of(Text text) {
    const Char second = text.size() > 1 && text[1] != '/' ? text[1] : Char{};
    return static_cast<std::uint8_t>(text[0]) << 8 | static_cast<std::uint8_t>(second);
  }

  std::array<bool, 1 << 16> starts_{};
  std::unordered_set<Text> heads_;
  std::unordered_set<Text> passed_;
};

// Of a NumPy array, whose strings each take `width` characters.
template <typename Char>
nb::list names_in_cells(nb::handle cells, std::size_t width, const nb::bytes& heads) {
  const Borrowed buffer(cells);
  const auto* text = reinterpret_cast<const Char*>(buffer.bytes().data());
  const std::size_t size = buffer.bytes().size() / sizeof(Char);
  NameSieve<Char> sieve(heads);
  sieve.offer(width == 0 ? 0 : static_cast<std::int64_t>(size / width), [=](std::int64_t at) {
    return std::basic_string_view<Char>(text + at * width, width);
  });
  return sieve.passed();
}

// The layouts of Arrow's C interface. Each struct is released by whoever has asked for it.
struct ArrowType {
  const char* format;
  const char* name;
  const char* metadata;
  std::int64_t flags;
  std::int64_t child_count;
  ArrowType** children;
  ArrowType* dictionary;
  void (*release)(ArrowType*);
  void* owner;
};

struct ArrowData {
  std::int64_t length;
  std::int64_t null_count;
  std::int64_t offset;
  std::int64_t buffer_count;
  std::int64_t child_count;
  const void** buffers;
  ArrowData** children;
  ArrowData* dictionary;
  void (*release)(ArrowData*);
  void* owner;
};

struct ArrowStream {
  int (*get_type)(ArrowStream*, ArrowType*);
  int (*get_next)(ArrowStream*, ArrowData*);
  const char* (*get_error)(ArrowStream*);
  void (*release)(ArrowStream*);
  void* owner;
};

template <typename Struct>
struct Exported : Struct {
  Exported() : Struct{} {}
  Exported(const Exported&) = delete;
  Exported& operator=(const Exported&) = delete;
  ~Exported() {
    if (this->release != nullptr) this->release(this);
  }
};

template <typename Offset>
std::string_view string_between_offsets(const ArrowData& data, std::int64_t row) {
  const auto* offsets = static_cast<const Offset*>(data.buffers[1]);
  return {static_cast<const char*>(data.buffers[2]) + offsets[row],
          static_cast<std::size_t>(offsets[row + 1] - offsets[row])};
}

// A view has a size, and then either the string itself, or its start, its buffer and its offset.
std::string_view string_in_view(const ArrowData& data, std::int64_t row) {
  std::array<std::uint32_t, 4> fields{};
  const char* view = static_cast<const char*>(data.buffers[1]) + row * sizeof fields;
  std::memcpy(fields.data(), view, sizeof fields);
  const auto [size, _, buffer, offset] = fields;
  if (size <= sizeof fields - sizeof size) return {view + sizeof size, size};
  return {static_cast<const char*>(data.buffers[2 + buffer]) + offset, size};
}

template <auto kStringAt>
void offer_rows(const ArrowData& data, NameSieve<char>& sieve) {
  const auto* valid = static_cast<const std::uint8_t*>(data.buffers[0]);
  sieve.offer(data.length, [=](std::int64_t at) {
    const std::int64_t row = data.offset + at;
    const bool is_null = valid != nullptr && (valid[row / 8] >> row % 8 & 1) == 0;
    return is_null ? std::string_view() : kStringAt(data, row);
  });
}

void offer_strings(const ArrowType& type, const ArrowData& data, NameSieve<char>& sieve) {
  const std::string_view format = type.format;
  if (format == "u" || format == "z") offer_rows<string_between_offsets<std::int32_t>>(data, sieve);
  if (format == "U" || format == "Z") offer_rows<string_between_offsets<std::int64_t>>(data, sieve);
  if (format == "vu" || format == "vz") offer_rows<string_in_view>(data, sieve);
  if (type.dictionary != nullptr) offer_strings(*type.dictionary, *data.dictionary, sieve);
  for (std::int64_t child = 0; child < type.child_count; ++child)
    offer_strings(*type.children[child], *data.children[child], sieve);
}

// Of all the strings, however nested, in what `__arrow_c_stream__` has returned.
nb::list names_in_stream(nb::handle capsule, const nb::bytes& heads) {
  auto* stream =
      static_cast<ArrowStream*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream"));
  if (stream == nullptr) throw nb::python_error();
  const auto require = [](int error) {
    if (error != 0) throw nb::value_error("a table cannot be exported as Arrow data");
  };
  Exported<ArrowType> type;
  require(stream->get_type(stream, &type));
  NameSieve<char> sieve(heads);
  std::deque<Exported<ArrowData>> batches;  // The sieve refers to their strings.
  while (true) {
    require(stream->get_next(stream, &batches.emplace_back()));
    if (batches.back().release == nullptr) return sieve.passed();
    offer_strings(type, batches.back(), sieve);
  }
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("hear_file_events", hear_file_events);
  module.def("state_of", state_of);
  module.def("names_in_cells", names_in_cells<char>);
  module.def("names_in_wide_cells", names_in_cells<char32_t>);
  module.def("names_in_stream", names_in_stream);
}

}  // namespace spillway::python
