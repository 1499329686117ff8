#pragma once

#include "python/src/interpreter/calling.hpp"

// The private module spillway._native; _native.pyi lists what it holds.
namespace spillway::python {

// For each argument that comes from the user. Without it nanobind refuses None by printing the
// private signature, before we can say what is wrong.
inline constexpr auto kAny = nb::arg().none();

nb::class_<Client> bind_client(nb::module_& module);
void bind_batches(nb::class_<Client>& client);
void bind_computing(nb::module_& module, nb::class_<Client>& client);
void bind_files(nb::module_& module);
void bind_hand_over(nb::class_<Client>& client);
void bind_hasher(nb::module_& module);
void bind_helpers(nb::module_& module);
void bind_names(nb::module_& module, nb::class_<Client>& client);
void bind_slots(nb::module_& module);
void bind_streams(nb::module_& module, nb::class_<Client>& client);
void bind_tasks(nb::module_& module, nb::class_<Client>& client);
void bind_values(nb::module_& module, nb::class_<Client>& client);

}  // namespace spillway::python
