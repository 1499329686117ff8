#pragma once

#include "python/src/codec/plain_pickle.hpp"

namespace spillway::python {

struct Pickled {
  Objects program;  // In pieces, of which large ones are the value's own bytes.
  Objects buffers;
  nb::object survey;  // Null unless it met an object of a library.
};

// Whether `_pickling.py` leaves objects of this type to pickle.
bool is_of_no_library(nb::handle type);
// As `_codec._dump`, but with a pickler that it keeps: making one takes longer than a small put.
Pickled dump_with_kept_pickler(nb::handle value);
// The method of `_pickling.Pickler`. Pickle calls it for each object, and most are of no library.
nb::object reducer_override(nb::handle pickler, nb::handle value);

}  // namespace spillway::python
