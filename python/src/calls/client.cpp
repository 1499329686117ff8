#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "python/src/codec/parts.hpp"
#include "python/src/interpreter/bindings.hpp"
#include "python/src/interpreter/exported_buffer.hpp"
#include "python/src/interpreter/guarded.hpp"
#include "shm/client/read/take.hpp"
#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/report/type_text.hpp"
#include "shm/segment/layout/control.hpp"
#include "shm/segment/layout/words.hpp"
#include "shm/segment/memory/shm_file.hpp"

namespace spillway::python {
namespace {

int export_view(PyObject* self, Py_buffer* buffer, int flags) {
  static std::byte nothing{};  // Some importers take a null pointer for an error.
  const auto bytes = nb::inst_ptr<View>(self)->bytes();
  void* data = bytes.empty() ? &nothing : const_cast<std::byte*>(bytes.data());
  return PyBuffer_FillInfo(buffer, self, data, std::ssize(bytes), /*readonly=*/1, flags);
}

void put(const Client& client, nb::handle name, const nb::tuple& encoded,
         const nb::tuple& options) {
  const auto text = utf8(name);
  const Parts parts(encoded);
  const PutOptions settings = to_put_options(options, parts.type());
  without_gil([&] { return parts.put(client, text, settings); });
}

nb::tuple get(const Client& client, nb::handle name, nb::handle wait, bool shared_only) {
  const auto text = utf8(name);
  const GetOptions options{.wait = to_timeout(wait), .shared_only = shared_only};
  return type_and_bytes(without_gil([&] { return client.get(text, options); }));
}

// Returns `decode(name, (type, bytes))`, and removes the block only if that succeeds.
nb::object pop(const Client& client, nb::handle name, nb::handle wait, bool shared_only,
               nb::handle decode) {
  const auto text = utf8(name);
  const GetOptions options{.wait = to_timeout(wait), .shared_only = shared_only};
  nb::object value;
  const auto read = [&](View view) {
    const GilHeld gil;
    value = call_python(decode, name, type_and_bytes(std::move(view)));
  };
  without_gil([&] { return detail::take(client, text, options, read); });
  return value;
}

class ExportedWriter {
 public:
  ExportedWriter(Client client, std::string_view name, const PutOptions& options, Writer created)
      : client_(std::move(client)),
        name_(name),
        group_(options.group),
        options_(options),
        writer_(std::move(created)),
        pin_(ExportedBuffer::prepare(writer_)),
        exported(writer_.bytes(), pin_) {
    options_.group = group_;
  }

  // Once the export is over. Memory that a forked child can still write to must not become the
  // block.
  Status seal() {
    if (!pin_.is_shared()) return writer_.seal();
    const std::span<const std::byte> bytes = writer_.bytes();  // The pin keeps them.
    {
      const Writer aborted = std::move(writer_);
    }
    return client_.put(name_, bytes, options_);
  }

 private:
  Client client_;
  std::string name_;
  std::string group_;
  PutOptions options_;
  Writer writer_;
  detail::ForkPin pin_;

 public:
  ExportedBuffer exported;  // Declared last, to end before the writer gives its memory back.
};
using OpenWriter = Guarded<ExportedWriter>;

std::unique_ptr<OpenWriter> create(const Client& client, nb::handle name, std::uint64_t size,
                                   const nb::tuple& options) {
  const auto text = utf8(name);
  const PutOptions settings = to_put_options(options);
  Writer writer = without_gil([&] { return client.create(text, size, settings); });
  return std::make_unique<OpenWriter>(
      std::make_unique<ExportedWriter>(client, text, settings, std::move(writer)), "writer",
      "sealed or aborted");
}

nb::object writer_buffer(const OpenWriter& writer) {
  nb::object buffer = writer.peek().exported.buffer();
  if (!buffer.is_valid()) check(writer.already_ended());  // A seal is under way.
  return buffer;
}

void seal_writer(OpenWriter& writer) {
  const bool was_open = writer.finish([&](ExportedWriter& open) {
    LongWork work;
    open.exported.commit();
    // The commit can run Python code, which may have aborted the writer.
    if (!writer.is_open()) check(writer.already_ended());
    check(work.before_seal());
    without_gil([&] { return open.seal(); });
  });
  if (!was_open) check(writer.already_ended());
}

Hold hold(const Client& client, nb::handle name, nb::handle wait) {
  const auto text = utf8(name);
  const GetOptions options{.wait = to_timeout(wait)};
  return without_gil([&] { return client.hold(text, options); });
}

std::size_t prefetch(const Client& client, const nb::list& names) {
  const std::vector<std::string> texts = to_names(names);
  return without_gil([&] { return client.prefetch(texts); });
}

nb::tuple info(const Client& client, nb::handle name) {
  const auto text = utf8(name);
  const BlockInfo block = without_gil([&] { return client.info(text); });
  const auto seconds = [](Timeout time) { return std::chrono::duration<double>(time).count(); };
  return nb::make_tuple(block.name, block.group.empty() ? nb::none() : nb::cast(block.group),
                        block.size, std::string(traits(block.level).name), block.in_memory,
                        block.on_disk, block.owned, report::type_text(block.type),
                        seconds(block.age), block.ttl ? nb::cast(seconds(*block.ttl)) : nb::none());
}

const segment::Segment& segment_of(const Client& client) {
  return *detail::Access::attachment_of(client).mapped();
}

bool stopped(const Client& client) { return segment_of(client).stopped(); }

// As in the report, but cheap enough to ask at every call.
nb::object save_error(const Client& client) {
  const segment::Saving& saving = segment_of(client).control.saving;
  if (!saving.failing) return nb::none();
  return to_exception({saving.failure_code, segment::load_text(saving.failure)});
}

bool contains(const Client& client, nb::handle name) {
  if (client.contains(utf8(name))) return true;
  if (stopped(client)) check(client.info("?").status());
  return false;
}

StoreReport report_of(const Client& client) {
  return without_gil([&] { return client.report(); });
}

// Binds a method whose only argument is a name.
template <auto Method>
auto by_name(const Client& client, nb::handle name) {
  const auto text = utf8(name, "a name");
  return without_gil([&] { return (client.*Method)(text); });
}

void expect_blocks(const Client& client, nb::handle group, std::uint64_t count) {
  const auto text = utf8(group, "a group");
  without_gil([&] { return client.expect_blocks(text, count); });
}

void lease_group(const Client& client, nb::handle group, nb::handle duration) {
  const auto text = utf8(group, "a group");
  const Timeout length = to_timeout(duration, "duration");
  without_gil([&] { return client.lease_group(text, length); });
}

Client attach(nb::handle store, nb::handle timeout) {
  const AttachOptions options = to_attach_options(utf8(store, "a store's name"), timeout);
  return without_gil([&] { return Client::attach(options); });
}

// Unlike attach(), it also finds one that is starting or stopping.
bool has_coordinator(nb::handle store) {
  const auto name = segment::StoreName::parse(utf8(store, "a store's name"));
  const auto file = name ? segment::ShmFile::open(*name) : name.status();
  return file && file->is_locked(segment::kCoordinatorSlot);
}

}  // namespace

nb::class_<Client> bind_client(nb::module_& module) {
  static std::array slots{PyType_Slot{Py_bf_getbuffer, reinterpret_cast<void*>(export_view)},
                          PyType_Slot{0, nullptr}};
  nb::class_<View>(module, "View", nb::type_slots(slots.data())).def("type", &View::type);

  nb::class_<Hold>(module, "Hold").def("release", [](Hold& self) { self = Hold(); });

  nb::class_<OpenWriter>(module, "Writer")
      .def("buffer", writer_buffer)
      .def("is_open", &OpenWriter::is_open)
      .def("inherited", &OpenWriter::inherited)
      .def("seal", seal_writer)
      .def("abort", &OpenWriter::drop);

  module.def("attach", attach, kAny, kAny);
  module.def("has_coordinator", has_coordinator, kAny);
  return nb::class_<Client>(module, "Client")
      .def("put", put, kAny, kAny, kAny)
      .def("get", get, kAny, kAny, nb::arg())
      .def("pop", pop, kAny, kAny, nb::arg(), kAny)
      .def("create", create, kAny, nb::arg(), kAny)
      .def("hold", hold, kAny, kAny)
      .def("prefetch", prefetch)
      .def("remove", by_name<&Client::remove>, kAny)
      .def("remove_group", by_name<&Client::remove_group>, kAny)
      .def("remove_prefix", by_name<&Client::remove_prefix>, kAny)
      .def("flush", [](const Client& self) { without_gil([&] { return self.flush(); }); })
      .def("own", by_name<&Client::own>, kAny)
      .def("disown", by_name<&Client::disown>, kAny)
      .def("expect_blocks", expect_blocks, kAny, nb::arg())
      .def("lease_group", lease_group, kAny, kAny)
      .def("contains", contains)
      .def("info", info, kAny)
      .def("status", [](const Client& self) { return to_json(report_of(self)); })
      .def("stopped", stopped)
      .def("save_error", save_error)
      .def("store", &Client::store)
      .def("store_id", &Client::store_id);
}

}  // namespace spillway::python
