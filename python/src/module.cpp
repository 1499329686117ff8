#include "python/src/codec/parts.hpp"
#include "python/src/interpreter/bindings.hpp"
#include "python/src/interpreter/exported_buffer.hpp"
#include "python/src/interpreter/origin.hpp"

NB_MODULE(_native, module) {
  namespace python = spillway::python;
  // Arrays in module globals and daemon threads rightly keep views until the process ends.
  nanobind::set_leak_warnings(false);
  python::Origin::count_forks();
  python::bind_exported_buffers(module);
  auto client = python::bind_client(module);
  python::bind_values(module, client);
  python::bind_batches(client);
  python::bind_computing(module, client);
  python::bind_hand_over(client);
  python::bind_names(module, client);
  python::bind_streams(module, client);
  python::bind_tasks(module, client);
  python::bind_helpers(module);
  python::bind_hasher(module);
  python::bind_slots(module);
  python::bind_files(module);
  module.attr("__version__") = SPILLWAY_VERSION;
  module.def("to_bytes", python::to_bytes);
}
