#pragma once

#include "python/src/interpreter/calling.hpp"

// From a block to its value. Arrow, and what is wrong with a block, are left to `_codec.decode`.
namespace spillway::python {

// The options of a get.
struct Reading {
  bool copy = false;
  bool writable = false;
  bool allow_pickle = true;

  bool in_place() const { return !copy && !writable; }
};

nb::object decode(nb::handle name, View view, const Reading& reading);
// Whether that copies or unpickles so little that an event loop may do it.
bool decodes_briefly(TypeTag type, std::span<const std::byte> bytes, bool copy);

// For a memoryview. `copy` and `writable` expand a broadcast array, unless `keep_repeats`.
nb::object unpickle_block(nb::handle block, bool copy, bool writable, bool keep_repeats);

}  // namespace spillway::python
