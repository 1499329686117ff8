#include <nanobind/stl/unique_ptr.h>

#include <algorithm>
#include <memory>

#include "python/src/codec/parts.hpp"
#include "python/src/interpreter/bindings.hpp"
#include "python/src/interpreter/guarded.hpp"

namespace spillway::python {
namespace {

using OpenStream = Guarded<StreamWriter>;
using OpenReader = Guarded<StreamReader>;

std::unique_ptr<OpenStream> create_stream(const Client& client, nb::handle name,
                                          const nb::tuple& options) {
  const auto text = utf8(name);
  const PutOptions settings = to_put_options(options);
  StreamWriter stream = without_gil([&] { return client.create_stream(text, settings); });
  return std::make_unique<OpenStream>(std::make_unique<StreamWriter>(std::move(stream)), "stream",
                                      "sealed or aborted");
}

std::size_t write_stream(OpenStream& open, nb::handle data) {
  const Borrowed borrowed(data);
  open.use(
      [&](StreamWriter& stream) { without_gil([&] { return stream.write(borrowed.bytes()); }); });
  return borrowed.bytes().size();
}

std::uint64_t stream_size(OpenStream& open) {
  return open.use([](const StreamWriter& stream) { return stream.size(); });
}

void seal_stream(OpenStream& open) {
  open.finish([](StreamWriter& stream) { without_gil([&] { return stream.seal(); }); });
}

std::unique_ptr<OpenReader> open_stream(const Client& client, nb::handle name, nb::handle wait) {
  const auto text = utf8(name);
  const Timeout limit = to_timeout(wait);
  StreamReader reader = without_gil([&] { return client.open_stream(text, limit); });
  return std::make_unique<OpenReader>(std::make_unique<StreamReader>(std::move(reader)), "stream",
                                      "closed");
}

std::uint64_t bytes_from(const OpenReader& open, std::uint64_t position) {
  const std::uint64_t size = open.peek().size();
  return size - std::min(position, size);
}

// The file object keeps the position, so a read that fails halfway has moved nothing.
std::size_t read_at(OpenReader& open, std::uint64_t position, std::span<std::byte> into) {
  into = into.first(std::min(into.size(), bytes_from(open, position)));
  open.use([&](StreamReader& reader) {
    check(reader.seek(std::min(position, reader.size())));
    const auto read = [&](std::span<std::byte> part) { return reader.read(part).status(); };
    without_gil([&] { return LongWork().in_steps(into, read); });
  });
  return into.size();
}

std::size_t read_into(OpenReader& open, std::uint64_t position, nb::handle into) {
  const Borrowed borrowed(into, PyBUF_WRITABLE);
  return read_at(open, position, borrowed.bytes());
}

nb::object read_rest(OpenReader& open, std::uint64_t position) {
  const auto rest = new_bytes(bytes_from(open, position));
  read_at(open, position, rest.second);
  return rest.first;
}

}  // namespace

void bind_streams(nb::module_& module, nb::class_<Client>& client) {
  client.def("create_stream", create_stream, kAny, kAny);
  nb::class_<OpenStream>(module, "StreamWriter")
      .def("write", write_stream, kAny)
      .def("size", stream_size)
      .def("is_open", &OpenStream::is_open)
      .def("inherited", &OpenStream::inherited)
      .def("seal", seal_stream)
      .def("abort", &OpenStream::drop);

  client.def("open_stream", open_stream, kAny, kAny);
  nb::class_<OpenReader>(module, "StreamReader")
      .def("read_into", read_into, nb::arg(), kAny)
      .def("read_rest", read_rest)
      .def("size", [](const OpenReader& self) { return self.peek().size(); })
      .def("close", &OpenReader::drop);
}

}  // namespace spillway::python
