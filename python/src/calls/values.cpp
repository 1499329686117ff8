#include "python/src/codec/decoding.hpp"
#include "python/src/codec/kept_pickler.hpp"
#include "python/src/codec/parts.hpp"
#include "python/src/interpreter/bindings.hpp"
#include "python/src/interpreter/imported.hpp"
#include "shm/client/read/pinning.hpp"
#include "shm/client/read/resident_views.hpp"
#include "shm/client/write/put.hpp"
#include "shm/client/write/replace.hpp"

// Puts, gets and updates of values, each in one call from Python.
namespace spillway::python {
namespace {

constinit Imported nothing("spillway._errors", "NOTHING");
constinit Imported deep_copy("copy", "deepcopy");

void put_value(const Client& client, nb::handle name, nb::handle value, const nb::tuple& options) {
  const auto text = utf8(name);
  const Parts parts(value, Parts::Encoding::kWhateverItTakes);
  const PutOptions settings = to_put_options(options, parts.type());
  without_gil([&] { return parts.put(client, text, settings); });
}

bool put_at_once(const Client& client, nb::handle name, nb::handle value,
                 const nb::tuple& options) {
  const auto text = utf8(name);
  const Parts parts(value, Parts::Encoding::kIfBrief);
  if (!parts.is_encoded()) return false;
  const bool done = detail::put_without_waiting(client, text, parts.pieces(),
                                                to_put_options(options, parts.type()));
  check(Status());
  return done;
}

// NOTHING if it takes more than a look at the pool. `kOnALoop` gives back a block, as a View, that
// would take long to decode.
template <bool kOnALoop>
nb::object get_at_once(const Client& client, nb::handle name, nb::handle if_absent, nb::handle copy,
                       nb::handle writable, nb::handle wait, nb::handle allow_pickle) {
  const auto text = utf8(name);
  const bool is_final = to_timeout(wait) == Timeout::zero();
  detail::Glance seen = detail::glance_at(client, text, is_final);
  if (seen.view) {
    const Reading reading{is_true(copy), is_true(writable), is_true(allow_pickle)};
    if (kOnALoop && !decodes_briefly(seen.view->type(), seen.view->bytes(), reading.copy))
      return nb::cast(*std::move(seen.view));
    return decode(name, *std::move(seen.view), reading);
  }
  if (!seen.is_absent || !is_final) return nb::borrow(nothing.get());
  if (!if_absent.is(nothing.get())) return nb::borrow(if_absent);
  set_error(detail::no_such_block(text));
  return {};  // A throw would take ten times as long.
}

// Its type and bytes, or None if it takes more than a look at the pool. So is a miss, unless
// `final`.
nb::object resident_block(const Client& client, nb::handle name, bool final) {
  const auto text = utf8(name);
  detail::Glance seen = detail::glance_at(client, text, final);
  if (seen.view) return type_and_bytes(*std::move(seen.view));
  if (!seen.is_absent || !final) return nb::none();
  set_error(detail::no_such_block(text));
  return {};
}

// The ttl is for a block that it creates, unless `renew`.
nb::object update(const Client& client, nb::handle name, nb::handle function, nb::handle if_absent,
                  const nb::tuple& options, bool renew, bool allow_pickle) {
  const auto text = utf8(name);
  const PutOptions given = to_put_options(options);
  for (;;) {
    Current current = without_gil([&] { return client.get_for_update(text); });
    PutOptions settings = given;
    nb::object value;
    if (current.revision.exists()) {
      settings.ttl = renew ? std::optional(given.ttl.value_or(kForever)) : std::nullopt;
      value =
          decode(name, std::move(current.view), {.writable = true, .allow_pickle = allow_pickle});
    } else {
      if (if_absent.is(nothing.get())) check(detail::no_such_block(text));
      value = deep_copy(if_absent);  // The function may change it, and may run again.
    }
    value = call_python(function, value);
    const Parts parts(value, Parts::Encoding::kWhateverItTakes);
    settings.type = parts.type();
    const Status replaced = [&] {
      const GilReleased released;
      return detail::replace(client, current.revision, parts.pieces(), settings);
    }();
    check(replaced.code() == Code::kChanged ? Status() : replaced);
    if (replaced) return value;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

}  // namespace

void bind_values(nb::module_& module, nb::class_<Client>& client) {
  client.def("put_value", put_value, kAny, kAny, kAny)
      .def("put_at_once", put_at_once, kAny, kAny, kAny)
      .def("get_at_once", get_at_once<false>, kAny, kAny, kAny, kAny, kAny, kAny)
      .def("get_briefly", get_at_once<true>, kAny, kAny, kAny, kAny, kAny, kAny)
      .def("resident_block", resident_block, kAny, nb::arg())
      .def("update", update, kAny, kAny, kAny, kAny, nb::arg(), nb::arg());
  module.def("decodes_briefly", [](TypeTag type, nb::handle block, bool copy) {
    return decodes_briefly(type, Borrowed(block).bytes(), copy);
  });
  module.def("unpickle", unpickle_block);
  module.attr("reducer_override") = nb::cpp_function(reducer_override, nb::is_method());
}

}  // namespace spillway::python
