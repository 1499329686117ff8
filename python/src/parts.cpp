#include "parts.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

namespace spillway::python {
namespace {

constexpr std::size_t kPartAlignment = 64;
constexpr std::array<std::byte, kPartAlignment> kPadding{};
// With no room in the pool a Writer takes private memory for the whole block. A stream does not.
constexpr std::uint64_t kLargestUnstreamed = kMiB;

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

Parts::Parts(const nb::list& buffers, bool framed) {
  // Other libraries' pickle buffers may be in Fortran order, and are rebuilt as such.
  for (const nb::handle buffer : buffers) {
    borrowed_.emplace_back(buffer, framed ? PyBUF_ANY_CONTIGUOUS : PyBUF_SIMPLE);
  }
  pieces_.reserve(2 * borrowed_.size() + 1);
  if (framed) {
    header_.reserve(borrowed_.size() + 1);
    header_.push_back(borrowed_.size());
    for (const Borrowed& part : borrowed_) header_.push_back(part.bytes().size());
    append(std::as_bytes(std::span(header_)));
  }
  for (const Borrowed& part : borrowed_) {
    if (framed) append(std::span(kPadding).first(padding_after(size_)));
    append(part.bytes());
  }
}

void Parts::append(std::span<const std::byte> piece) {
  if (piece.empty()) return;
  pieces_.push_back(piece);
  size_ += piece.size();
}

void Parts::copy_to(std::span<std::byte> block) const {
  std::byte* next = block.data();
  for (const auto piece : pieces_) next = std::copy_n(piece.data(), piece.size(), next);
}

Status Parts::put(const Client& client, std::string_view name, const PutOptions& options) const {
  if (pieces_.size() == 1) return client.put(name, pieces_.front(), options);
  if (size_ <= kLargestUnstreamed) {
    auto writer = client.create(name, size_, options);
    if (!writer) return writer.status();
    copy_to(writer->bytes());
    return writer->seal();
  }
  auto stream = client.create_stream(name, options, size_);
  if (!stream) return stream.status();
  for (const auto piece : pieces_) {
    if (Status written = stream->write(piece); !written) return written;
  }
  return stream->seal();
}

nb::list split_parts(nb::handle block) {
  const Borrowed borrowed(block);
  const auto bytes = borrowed.bytes();
  const std::size_t words = bytes.size() / sizeof(std::uint64_t);
  require_framing(words > 0, bytes.size());
  const std::uint64_t count = word_at(bytes, 0);
  require_framing(count > 0 && count < words, bytes.size());

  nb::list parts;
  std::size_t end = (count + 1) * sizeof(std::uint64_t);
  for (std::size_t index = 1; index <= count; ++index) {
    const std::size_t start = end + padding_after(end);
    const std::uint64_t size = word_at(bytes, index);
    require_framing(start <= bytes.size() && size <= bytes.size() - start, bytes.size());
    end = start + size;
    PyObject* part = PySequence_GetSlice(block.ptr(), static_cast<Py_ssize_t>(start),
                                         static_cast<Py_ssize_t>(end));
    if (part == nullptr) throw nb::python_error();
    parts.append(nb::steal(part));
  }
  return parts;
}

nb::object to_memoryview(nb::handle exporter) {
  PyObject* view = PyMemoryView_FromObject(exporter.ptr());
  if (view == nullptr) throw nb::python_error();
  return nb::steal(view);
}

}  // namespace spillway::python
