#pragma once

#include "calls.hpp"

// A block's bytes for code that may write to them: copy-on-write, or where that would be slower or
// cannot be had, a copy. `block` is a memoryview, and a get's must be given up to these calls.
namespace spillway::python {

nb::object writable(nb::handle block);

// For a framed block: its first part as it is, and a list of the others, writable.
nb::tuple writable_parts(nb::handle block, bool copy);

}  // namespace spillway::python
