#include "python/src/interpreter/bindings.hpp"
#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/report/listing.hpp"
#include "shm/store/directory/scan.hpp"

namespace spillway::python {
namespace {

// An iterator, which makes each name a string only when it is asked for.
struct Names {
  report::Listing listing;
  std::size_t next = 0;
};

PyObject* next_name(PyObject* self) {
  Names& names = *nb::inst_ptr<Names>(self);
  if (names.next == names.listing.size()) return nullptr;
  const std::string_view name = names.listing.name(names.next++);
  return PyUnicode_FromStringAndSize(name.data(), static_cast<Py_ssize_t>(name.size()));
}

Names names_in(const Client& client, nb::handle group, nb::handle prefix) {
  report::Selection selection{.prefix = utf8(prefix, "a prefix"), .names_only = true};
  if (!group.is_none()) selection.group = utf8(group, "a group");
  const segment::Segment& segment = *detail::Access::attachment_of(client).mapped();
  return {without_gil([&] { return report::Listing::of(segment, selection); })};
}

std::uint64_t count_of(const Client& client) {
  const segment::Segment& segment = *detail::Access::attachment_of(client).mapped();
  if (segment.stopped()) check(segment::store_stopped(segment.file.name()));
  return store::count_sealed_blocks(segment);
}

}  // namespace

void bind_names(nb::module_& module, nb::class_<Client>& client) {
  static const std::array<PyType_Slot, 3> slots{
      {{Py_tp_iter, reinterpret_cast<void*>(PyObject_SelfIter)},
       {Py_tp_iternext, reinterpret_cast<void*>(next_name)},
       {0, nullptr}}};
  const nb::class_<Names> names(module, "Names", nb::type_slots(slots.data()));
  client.def("names", names_in, kAny, kAny).def("count", count_of);
}

}  // namespace spillway::python
