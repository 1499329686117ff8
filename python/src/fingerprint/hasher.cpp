#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <climits>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "python/src/codec/parts.hpp"
#include "python/src/interpreter/bindings.hpp"

// Hashes Python values by their contents. It knows the built-in ones, and asks `describe` for the
// label and the parts of any other.
namespace spillway::python {
namespace {

using Digest = XXH128_hash_t;

Digest hash_of(std::string_view bytes) {
  if (bytes.size() < kMiB) return XXH3_128bits(bytes.data(), bytes.size());
  const GilReleased released;
  return XXH3_128bits(bytes.data(), bytes.size());
}

std::string_view text_in(const Borrowed& buffer) {
  return {reinterpret_cast<const char*>(buffer.bytes().data()), buffer.bytes().size()};
}

nb::object owned_or_throw(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// A program can tell two such objects from one that it meets twice, though their contents be equal.
bool has_identity(PyObject* value) {
  if (PyList_CheckExact(value) || PyDict_CheckExact(value) || PySet_CheckExact(value)) return true;
  return Py_TYPE(value)->tp_richcompare == PyBaseObject_Type.tp_richcompare &&
         !PyType_Check(value) && !PyFunction_Check(value) && !PyModule_Check(value);
}

class Hasher {
 public:
  // A digest for each. One that holds an object of an earlier value also says where that was.
  nb::list each(nb::handle values, nb::handle describe) {
    describe_ = describe;
    nb::list digests;
    for (const nb::handle value : values) {
      next_ = {.root = next_.root + 1, .ordinal = 0};
      text_.clear();
      add(nb::borrow(value), 0);
      const Digest digest = hash_of(text_);
      digests.append(nb::bytes(&digest, sizeof digest));
    }
    return digests;
  }

  // The strings that could name a file: those with no slash, and those with one.
  nb::list words;
  nb::list paths;

 private:
  struct Place {
    std::uint32_t root;
    std::uint32_t ordinal;
  };
  struct Visit {
    nb::object value;  // Keeps its address its own.
    Place place;       // Root 0 if it has no identity, and then its depth.
    std::optional<Digest> digest;
  };

  template <typename Plain>
  void write(char tag, const Plain& plain) {
    text_.push_back(tag);
    text_.append(reinterpret_cast<const char*>(&plain), sizeof plain);
  }

  void write_bytes(char tag, std::string_view bytes) {
    write(tag, bytes.size());
    if (bytes.size() <= sizeof(Digest)) {
      text_.append(bytes);
    } else {
      write(tag, hash_of(bytes));
    }
  }

  // Returns its UTF-8, which is valid while it lives, or a stand-in that has the same slashes.
  std::string_view write_text(char tag, nb::handle text) {
    Py_ssize_t size = 0;
    if (const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {
      write_bytes(tag, {data, static_cast<std::size_t>(size)});
      return {data, static_cast<std::size_t>(size)};
    }
    PyErr_Clear();  // It has lone surrogates, as the name of a file may.
    scratch_ = text_in(
        Borrowed(owned_or_throw(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogatepass"))));
    write_bytes(tag, scratch_);
    return scratch_;
  }

  nb::list* names_like(std::string_view text) {
    if (text.empty() || text.size() >= PATH_MAX || text.find('\0') != text.npos) return nullptr;
    return text.find('/') != text.npos ? &paths : &words;
  }

  bool add_if_atom(nb::handle value) {
    PyObject* object = value.ptr();
    if (PyUnicode_CheckExact(object)) {
      if (nb::list* names = names_like(write_text('s', value))) names->append(value);
    } else if (PyLong_CheckExact(object)) {
      int overflow = 0;
      write('i', PyLong_AsLongLongAndOverflow(object, &overflow));
      if (overflow != 0) write_text('I', owned_or_throw(PyNumber_ToBase(object, 16)));
    } else if (PyFloat_CheckExact(object)) {
      write('f', PyFloat_AsDouble(object));
    } else if (object == Py_None) {
      text_.push_back('n');
    } else if (PyBool_Check(object)) {
      write('?', object == Py_True);
    } else if (PyBytes_CheckExact(object)) {
      const Borrowed buffer(value);
      const std::string_view bytes = text_in(buffer);
      write_bytes('b', bytes);
      if (nb::list* names = names_like(bytes))
        names->append(owned_or_throw(PyUnicode_DecodeFSDefault(PyBytes_AS_STRING(object))));
    } else if (PyPickleBuffer_Check(object)) {  // How `describe` hands over raw memory.
      write_bytes('r', text_in(Borrowed(value)));
    } else {
      return false;
    }
    return true;
  }

  // Takes a reference, as `describe` and other threads may change whatever holds the value.
  void add(const nb::object& value, std::uint32_t depth) {
    if (add_if_atom(value)) return;
    // With no holder but its container and us, it cannot be met again.
    const bool is_shared = Py_REFCNT(value.ptr()) > 2 || depth == 0;
    if (const auto met = is_shared ? visits_.find(value.ptr()) : visits_.end();
        met != visits_.end()) {
      const auto& [_, place, digest] = met->second;
      if (place.root != 0 || !digest) write('@', place);
      if (digest) write('#', *digest);
      return;
    }
    const Place place =
        has_identity(value.ptr()) ? Place{next_.root, next_.ordinal++} : Place{0, depth};
    Visit* visit = is_shared ? &(visits_[value.ptr()] = {value, place, {}}) : nullptr;

    if (Py_EnterRecursiveCall(" while hashing a value") != 0) throw nb::python_error();
    const std::unique_ptr<Hasher, void (*)(Hasher*)> leave(
        this, [](Hasher*) { Py_LeaveRecursiveCall(); });
    const std::size_t start = text_.size();
    add_parts(value.ptr(), depth + 1);
    const Digest digest = hash_of(std::string_view(text_).substr(start));
    text_.resize(start);
    write('#', digest);
    if (visit != nullptr) visit->digest = digest;
  }

  void add_parts(PyObject* value, std::uint32_t depth) {
    if (PyTuple_CheckExact(value) || PyList_CheckExact(value)) {
      text_.push_back(PyTuple_CheckExact(value) ? '(' : '[');
      add_items(value, depth);
    } else if (PyDict_CheckExact(value)) {
      text_.push_back('{');
      PyObject* key = nullptr;
      PyObject* item = nullptr;
      for (Py_ssize_t at = 0; PyDict_Next(value, &at, &key, &item) != 0;) {
        const nb::object kept = nb::borrow(item);
        add(nb::borrow(key), depth);
        add(kept, depth);
      }
    } else if (!PyAnySet_CheckExact(value) || !add_if_set_of_atoms(value)) {
      const nb::object described = call_python(describe_, nb::handle(value));
      write_text('<', nb::object(described[0]));
      const nb::object parts = described[1];
      add_items(owned_or_throw(PySequence_Fast(parts.ptr(), "parts must be iterable")).ptr(),
                depth);
    }
  }

  void add_items(PyObject* sequence, std::uint32_t depth) {
    for (Py_ssize_t at = 0; at < PySequence_Fast_GET_SIZE(sequence); ++at)
      add(nb::borrow(PySequence_Fast_GET_ITEM(sequence, at)), depth);
  }

  // In an order of their own, as a set's differs from process to process.
  bool add_if_set_of_atoms(PyObject* set) {
    const std::size_t start = text_.size();
    std::vector<std::string> members;
    for (const nb::handle member : nb::handle(set)) {
      if (!add_if_atom(member)) return false;
      members.push_back(text_.substr(start));
      text_.resize(start);
    }
    std::ranges::sort(members);
    text_.push_back(PySet_CheckExact(set) ? 'S' : 'F');
    for (const std::string& member : members) text_.append(member);
    return true;
  }

  nb::handle describe_;
  std::string text_;  // What is being hashed, in which each finished part has left its digest.
  std::string scratch_;
  Place next_{};
  std::unordered_map<PyObject*, Visit> visits_;
};

nb::bytes digest_of(nb::handle data) {
  const Digest digest = hash_of(text_in(Borrowed(data)));
  return nb::bytes(&digest, sizeof digest);
}

}  // namespace

void bind_hasher(nb::module_& module) {
  nb::class_<Hasher>(module, "Hasher")
      .def(nb::init<>())
      .def("each", &Hasher::each)
      .def_ro("words", &Hasher::words)
      .def_ro("paths", &Hasher::paths);
  module.def("digest", digest_of);
}

}  // namespace spillway::python
