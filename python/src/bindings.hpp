#pragma once

#include "calls.hpp"

// The private module spillway._native; _native.pyi lists what it holds.
namespace spillway::python {

nb::class_<Client> bind_client(nb::module_& module);
void bind_batches(nb::class_<Client>& client);
void bind_streams(nb::module_& module, nb::class_<Client>& client);
void bind_tasks(nb::module_& module, nb::class_<Client>& client);

}  // namespace spillway::python
