#pragma once

#include <optional>
#include <span>

#include "python/src/codec/parts.hpp"

namespace spillway::python {

// A block that is being decoded. Most need no memoryview, which costs as much as the rest of a get.
class Block {
 public:
  explicit Block(View view) : view_(std::move(view)), bytes_(view_.bytes()) {}
  explicit Block(nb::handle memoryview)
      : memoryview_(nb::borrow(memoryview)), bytes_(Borrowed(memoryview).bytes()) {}

  std::span<const std::byte> bytes() const { return bytes_; }
  // Whatever is made from it keeps the pin.
  nb::handle memoryview() {
    if (!memoryview_.is_valid()) memoryview_ = to_memoryview(nb::cast(std::move(view_)));
    return memoryview_;
  }

 private:
  View view_;
  nb::object memoryview_;
  std::span<const std::byte> bytes_;
};

}  // namespace spillway::python
