#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <utility>
#include <vector>

#include "calls.hpp"

// A value reaches the store as a list of buffers. They are either simply joined, or framed:
//
//   u64 count | u64 size of each part | the parts, each at a multiple of 64 bytes
namespace spillway::python {

// The bytes of a Python object, which cannot be freed or resized meanwhile. Needs the GIL to be
// made and destroyed.
class Borrowed {
 public:
  explicit Borrowed(nb::handle object, int flags = PyBUF_SIMPLE);
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() { PyBuffer_Release(&buffer_); }

  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(buffer_.buf), static_cast<std::size_t>(buffer_.len)};
  }

 private:
  Py_buffer buffer_{};
};

// The contents of a block to come. Only making and destroying it need the GIL.
class Parts {
 public:
  Parts(const nb::list& buffers, bool framed);

  std::uint64_t size() const { return size_; }
  // Fails if a signal handler raises, after which the block is not to be sealed.
  Status copy_to(std::span<std::byte> block) const;
  // For a small block. Copies it to the start of `spare` unless it is in one piece already.
  std::span<const std::byte> in_one_piece(std::span<std::byte> spare) const;
  // In bounded memory, whatever the size.
  Status put(const Client& client, std::string_view name, const PutOptions& options) const;

 private:
  void append(std::span<const std::byte> piece);
  Status put_as_stream(const Client& client, std::string_view name,
                       const PutOptions& options) const;

  std::deque<Borrowed> borrowed_;
  std::vector<std::uint64_t> header_;
  std::vector<std::span<const std::byte>> pieces_;
  std::uint64_t size_ = 0;
};

// `encoded` is (type, framed, buffers).
inline TypeTag type_of(const nb::tuple& encoded) { return nb::cast<TypeTag>(encoded[0]); }
inline Parts parts_of(const nb::tuple& encoded) {
  return {nb::cast<nb::list>(encoded[2]), nb::cast<bool>(encoded[1])};
}

// Whatever is made from the memoryview refers to the View, and so keeps the pin.
nb::tuple type_and_bytes(View view);

struct Extent {
  std::size_t start;
  std::size_t size;
};
// Of a framed block, so at least one. Raises CorruptError if it is not framed.
std::vector<Extent> extents_of_parts(std::span<const std::byte> block);
nb::object slice_of(nb::handle block, Extent extent);
// Slices a memoryview of a framed block into its parts.
nb::list split_parts(nb::handle block);

nb::object to_memoryview(nb::handle exporter);

// A `bytes` to be filled in before Python sees it.
std::pair<nb::object, std::span<std::byte>> new_bytes(std::size_t size);
// Unlike bytes(), this lets other threads and signal handlers run during a large copy.
nb::object to_bytes(nb::handle data);

}  // namespace spillway::python
