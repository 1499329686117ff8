#include "python/src/codec/parts.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "python/src/codec/kept_pickler.hpp"
#include "python/src/interpreter/imported.hpp"
#include "python/src/interpreter/signals.hpp"
#include "shm/client/write/put.hpp"

namespace spillway::python {
namespace {

constexpr std::size_t kPartAlignment = 64;
constexpr std::array<std::byte, kPartAlignment> kPadding{};
// A larger put copies in steps, between which it hears signals.
constexpr std::uint64_t kLargestUnstreamed = kMiB;

// Other libraries' pickle buffers may be in Fortran order, and are rebuilt as such.
constexpr int kAnyOrder = PyBUF_ANY_CONTIGUOUS;

constinit Imported encode("spillway._codec", "encode");
constinit Imported encode_briefly("spillway._codec", "encode_briefly");
constinit Imported encode_if_tied("spillway._codec", "encode_if_tied");

constexpr std::size_t padding_after(std::size_t size) { return -size % kPartAlignment; }

std::uint64_t word_at(std::span<const std::byte> block, std::size_t index) {
  std::uint64_t word = 0;
  std::memcpy(&word, block.data() + index * sizeof word, sizeof word);
  return word;
}

void require_framing(bool holds, std::size_t size) {
  if (holds) return;
  check(Status(Code::kCorrupt, "a block of " + std::to_string(size) +
                                   " bytes is tagged as a Python value but is not laid out as one;"
                                   " read it with get_bytes"));
}

}  // namespace

Borrowed::Borrowed(nb::handle object, int flags) {
  if (PyObject_GetBuffer(object.ptr(), &buffer_, flags) != 0) throw nb::python_error();
}

Parts::Parts(nb::handle value, Encoding encoding) {
  if (PyBytes_CheckExact(value.ptr())) {
    type_ = kRawBytes;
    append(borrowed_.emplace_back(value).bytes());
    return;
  }
  if (Objects arrays; write_plain_pickle(value, program_, arrays)) {
    type_ = kPickleType;
    for (const nb::object& array : arrays) borrowed_.emplace_back(array);
    lay_out_framed(0);
    return;
  }
  program_.clear();
  if (encoding == Encoding::kIfBrief) {
    const nb::object encoded = encode_briefly(value);
    if (!encoded.is_none()) take_encoded(nb::cast<nb::tuple>(encoded));
  } else if (!PyMemoryView_Check(value.ptr()) && is_of_no_library(value.type())) {
    take_pickle_of(value);
  } else {
    take_encoded(nb::cast<nb::tuple>(encode(value)));
  }
}

void Parts::take_pickle_of(nb::handle value) {
  Pickled pickled = dump_with_kept_pickler(value);
  if (pickled.survey.is_valid()) {
    if (const nb::object tied = encode_if_tied(value, pickled.survey); !tied.is_none())
      return take_encoded(nb::cast<nb::tuple>(tied));
  }
  type_ = kPickleType;
  for (const nb::object& piece : pickled.program) borrowed_.emplace_back(piece);
  for (const nb::object& buffer : pickled.buffers) borrowed_.emplace_back(buffer, kAnyOrder);
  lay_out_framed(pickled.program.size());
}

void Parts::take_encoded(const nb::tuple& encoded) {
  type_ = nb::cast<TypeTag>(encoded[0]);
  const bool framed = nb::cast<bool>(encoded[1]);
  for (const nb::handle buffer : nb::cast<nb::list>(encoded[2]))
    borrowed_.emplace_back(buffer, framed ? kAnyOrder : PyBUF_SIMPLE);
  if (framed) return lay_out_framed(1);
  for (const Borrowed& part : borrowed_) append(part.bytes());
}

void Parts::lay_out_framed(std::size_t joined) {
  header_ = {0, program_.size()};
  std::size_t index = 0;
  for (const Borrowed& part : borrowed_) {
    if (index++ >= joined) header_.push_back(0);
    header_.back() += part.bytes().size();
  }
  header_.front() = header_.size() - 1;
  const auto pad = [&] { append(std::span(kPadding).first(padding_after(size_))); };
  append(std::as_bytes(std::span(header_.data(), header_.size())));
  pad();
  append({program_.data(), program_.size()});
  index = 0;
  for (const Borrowed& part : borrowed_) {
    if (index++ >= joined) pad();
    append(part.bytes());
  }
}

void Parts::append(std::span<const std::byte> piece) {
  if (piece.empty()) return;
  pieces_.push_back(piece);
  size_ += piece.size();
}

Status Parts::copy_to(std::span<std::byte> block) const {
  LongWork work;
  for (const auto piece : pieces_) {
    if (Status copied = work.copy(piece, block.data()); !copied) return copied;
    block = block.subspan(piece.size());
  }
  return work.before_seal();
}

std::span<const std::byte> Parts::in_one_piece(std::span<std::byte> scratch) const {
  if (pieces_.size() == 1) return pieces_.front();
  store::join_pieces(pieces(), scratch.data());
  return scratch.first(size_);
}

Status Parts::put(const Client& client, std::string_view name, const PutOptions& options) const {
  if (size_ > kLargestUnstreamed) return put_as_stream(client, name, options);
  return detail::put_pieces(client, name, pieces(), options);
}

Status Parts::put_as_stream(const Client& client, std::string_view name,
                            const PutOptions& options) const {
  LongWork work;
  {
    auto stream = client.create_stream(name, options, size_);
    if (!stream) return stream.status();
    const bool in_pool = stream->in_shared_memory();
    if (in_pool || pieces_.size() > 1) {
      const auto write = [&](std::span<const std::byte> part) { return stream->write(part); };
      for (const auto piece : pieces_) {
        // The disk's path hears signals by itself, and steps would drain its queue.
        Status written = in_pool ? work.in_steps(piece, write) : write(piece);
        if (!written) return written;
      }
      if (Status asked = work.before_seal(); !asked) return asked;
      return stream->seal();
    }
  }
  // Unlike a stream, this can start again in another spill directory if the first fails.
  return client.put(name, pieces_.front(), options);
}

nb::tuple type_and_bytes(View view) {
  const TypeTag type = view.type();
  return nb::make_tuple(type, to_memoryview(nb::cast(std::move(view))));
}

Extents extents_of_parts(std::span<const std::byte> block) {
  const std::size_t words = block.size() / sizeof(std::uint64_t);
  require_framing(words > 0, block.size());
  const std::uint64_t count = word_at(block, 0);
  require_framing(count > 0 && count < words, block.size());

  Extents extents;
  std::size_t end = (count + 1) * sizeof(std::uint64_t);
  for (std::size_t index = 1; index <= count; ++index) {
    const std::size_t start = end + padding_after(end);
    const std::uint64_t size = word_at(block, index);
    require_framing(start <= block.size() && size <= block.size() - start, block.size());
    end = start + size;
    extents.push_back({start, size});
  }
  return extents;
}

nb::object slice_of(nb::handle block, Extent extent) {
  PyObject* slice = PySequence_GetSlice(block.ptr(), static_cast<Py_ssize_t>(extent.start),
                                        static_cast<Py_ssize_t>(extent.start + extent.size));
  if (slice == nullptr) throw nb::python_error();
  return nb::steal(slice);
}

nb::object to_memoryview(nb::handle exporter) {
  PyObject* view = PyMemoryView_FromObject(exporter.ptr());
  if (view == nullptr) throw nb::python_error();
  return nb::steal(view);
}

std::pair<nb::object, std::span<std::byte>> new_bytes(std::size_t size) {
  PyObject* bytes = PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size));
  if (bytes == nullptr) throw nb::python_error();
  return {nb::steal(bytes), {reinterpret_cast<std::byte*>(PyBytes_AS_STRING(bytes)), size}};
}

nb::object to_bytes(nb::handle data) {
  const Borrowed borrowed(data);
  const auto source = borrowed.bytes();
  if (source.size() <= LongWork::kStep) return nb::bytes(source.data(), source.size());
  const auto copy = new_bytes(source.size());
  without_gil([&] { return LongWork().copy(source, copy.second.data()); });
  return copy.first;
}

}  // namespace spillway::python
