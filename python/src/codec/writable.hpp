#pragma once

#include "python/src/codec/block.hpp"

// A block's bytes for code that may write to them: copy-on-write, or where that would be slower or
// cannot be had, a copy. `block` is a memoryview, and a get's must be given up to these calls.
namespace spillway::python {

nb::object writable(nb::handle block);

// For some parts of a framed block: at least one, in order.
Objects writable_parts(Block& block, std::span<const Extent> parts, bool copy);

}  // namespace spillway::python
