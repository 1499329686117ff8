#include "bindings.hpp"
#include "parts.hpp"

// These handles are for one thread at a time; the file objects around them see to that.
namespace spillway::python {
namespace {

StreamWriter create_stream(const Client& client, nb::handle name, const nb::tuple& options) {
  const auto text = utf8(name);
  const PutOptions settings = to_put_options(options);
  return without_gil([&] { return client.create_stream(text, settings); });
}

std::size_t write_stream(StreamWriter& stream, nb::handle data) {
  const Borrowed borrowed(data);
  without_gil([&] { return stream.write(borrowed.bytes()); });
  return borrowed.bytes().size();
}

void seal_stream(StreamWriter& stream) {
  StreamWriter sealing = std::move(stream);  // If the seal fails, the name is free at once.
  without_gil([&] { return sealing.seal(); });
}

StreamReader open_stream(const Client& client, nb::handle name, double wait) {
  const auto text = utf8(name);
  const Timeout limit = to_timeout(wait);
  return without_gil([&] { return client.open_stream(text, limit); });
}

std::size_t read_stream(StreamReader& stream, nb::handle into) {
  const Borrowed borrowed(into, PyBUF_WRITABLE);
  return without_gil([&] { return stream.read(borrowed.bytes()); });
}

void seek_stream(StreamReader& stream, std::uint64_t position) {
  without_gil([&] { return stream.seek(position); });
}

}  // namespace

void bind_streams(nb::module_& module, nb::class_<Client>& client) {
  client.def("create_stream", create_stream);
  nb::class_<StreamWriter>(module, "StreamWriter")
      .def("write", write_stream)
      .def("size", &StreamWriter::size)
      .def("seal", seal_stream)
      .def("abort", [](StreamWriter& self) { const StreamWriter aborted = std::move(self); });

  client.def("open_stream", open_stream);
  nb::class_<StreamReader>(module, "StreamReader")
      .def("readinto", read_stream)
      .def("seek", seek_stream)
      .def("size", &StreamReader::size);
}

}  // namespace spillway::python
