#pragma once

#include <string>
#include <vector>

#include "python/src/interpreter/calling.hpp"

namespace spillway::python {

// Makes NumPy arrays of .npy blocks that have the header of one that Python has decoded. Most do,
// and this takes a fraction of the time. Needs the GIL.
class ArrayTwins {
 public:
  static constexpr TypeTag kType = 0x4E554D50594E5059;

  // `array` is the read-only view that Python made of `block`.
  void learn(std::string_view block, nb::handle array);
  bool match(const View& view) const {
    return view.size() == block_size_ && !header_.empty() && view.text().starts_with(header_);
  }
  // For a view that matches. The array keeps its pin.
  nb::object make(View view) const;

 private:
  std::string header_;
  std::size_t block_size_ = 0;
  nb::object array_type_;
  nb::object dtype_;
  std::vector<Py_intptr_t> shape_;
};

}  // namespace spillway::python
