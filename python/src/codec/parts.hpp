#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <utility>

#include "python/src/codec/plain_pickle.hpp"

// A value reaches the store as a list of buffers. They are either simply joined, or framed:
//
//   u64 count | u64 size of each part | the parts, each at a multiple of 64 bytes
namespace spillway::python {

inline constexpr TypeTag kPickleType = 0x50595049434B4C45;  // Framed: a pickle, then its buffers.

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
  // These need PyBUF_STRIDES.
  bool is_in_c_order() const { return PyBuffer_IsContiguous(&buffer_, 'C') != 0; }
  std::span<const Py_ssize_t> shape() const {
    return {buffer_.shape, static_cast<std::size_t>(buffer_.ndim)};
  }

 private:
  Py_buffer buffer_{};
};

// The contents of a block to come. Only making and destroying it need the GIL.
class Parts {
 public:
  // From (type, framed, buffers).
  explicit Parts(const nb::tuple& encoded) { take_encoded(encoded); }
  // With kIfBrief, a value that would hold up an event loop is not encoded.
  enum class Encoding : std::uint8_t { kWhateverItTakes, kIfBrief };
  Parts(nb::handle value, Encoding encoding);
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;

  bool is_encoded() const { return type_.has_value(); }
  TypeTag type() const { return type_.value_or(kRawBytes); }
  std::span<const std::span<const std::byte>> pieces() const {
    return {pieces_.data(), pieces_.size()};
  }
  std::uint64_t size() const { return size_; }
  // Fails if a signal handler raises, after which the block is not to be sealed.
  Status copy_to(std::span<std::byte> block) const;
  // For a small block. Copies it to the start of `scratch` unless it is in one piece already.
  std::span<const std::byte> in_one_piece(std::span<std::byte> scratch) const;
  // In bounded memory, whatever the size.
  Status put(const Client& client, std::string_view name, const PutOptions& options) const;

 private:
  void take_encoded(const nb::tuple& encoded);
  void take_pickle_of(nb::handle value);
  // So many of the first buffers make up the first part.
  void lay_out_framed(std::size_t joined);
  void append(std::span<const std::byte> piece);
  Status put_as_stream(const Client& client, std::string_view name,
                       const PutOptions& options) const;

  std::optional<TypeTag> type_;
  PickleBytes program_;  // Of a plain value.
  std::list<Borrowed> borrowed_;
  boost::container::small_vector<std::uint64_t, 4> header_;
  boost::container::small_vector<std::span<const std::byte>, 8> pieces_;
  std::uint64_t size_ = 0;
};

// Whatever is made from the memoryview refers to the View, and so keeps the pin.
nb::tuple type_and_bytes(View view);

struct Extent {
  std::size_t start;
  std::size_t size;
};
using Extents = boost::container::small_vector<Extent, 4>;
// Of a framed block, so at least one. Raises CorruptError if it is not framed.
Extents extents_of_parts(std::span<const std::byte> block);
nb::object slice_of(nb::handle block, Extent extent);

nb::object to_memoryview(nb::handle exporter);

// A `bytes` to be filled in before Python sees it.
std::pair<nb::object, std::span<std::byte>> new_bytes(std::size_t size);
// Unlike bytes(), this lets other threads and signal handlers run during a large copy.
nb::object to_bytes(nb::handle data);

}  // namespace spillway::python
