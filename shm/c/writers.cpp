#include "shm/c/handles.hpp"

struct spillway_writer {
  spillway::Writer writer;
};
struct spillway_stream_writer {
  spillway::StreamWriter writer;
};
struct spillway_stream_reader {
  spillway::StreamReader reader;
};
struct spillway_claim {
  spillway::Claim claim;
};

namespace spillway::c {
namespace {

template <typename Handle>
spillway_code seal_writer(Handle* handle, spillway_view* view) {
  if (view != nullptr) *view = {};
  return guarded([&] {
    auto& writer = required(handle, "writer").writer;
    return view != nullptr ? hand_out(writer.seal_to_view(), *view) : code_of(writer.seal());
  });
}

std::optional<TypeTag> type_if_given(const std::uint64_t* type) {
  return type != nullptr ? std::optional(*type) : std::nullopt;
}

Result<View> run_compute(spillway_compute_callback compute, void* context, Claim claim) {
  spillway_claim lent{std::move(claim)};
  struct Computed {  // Released however the callback ends.
    spillway_view view{};
    ~Computed() { spillway_view_release(&view); }
  } computed;
  const Status status =
      call_back("compute", [&] { return compute(context, &lent, &computed.view); });
  if (!status) return status;
  const std::span bytes(static_cast<const std::byte*>(computed.view.data), computed.view.size);
  const TypeTag type = computed.view.type;
  detail::Pin pin = std::move(pin_in(computed.view));
  if (pin.held()) return detail::Access::make<View>(std::move(pin), bytes, type);
  return Status(Code::kInvalidArgument,
                "the compute callback gave no view: pass its `view` to the seal of a writer made "
                "from its claim");
}

}  // namespace
}  // namespace spillway::c

namespace c = spillway::c;

spillway_code spillway_create(spillway_client* client, const char* name, size_t name_length,
                              uint64_t size, const spillway_put_options* options,
                              spillway_writer** writer) {
  return c::guarded([&] {
    auto& out = c::output(writer, "writer");
    return c::hand_out(c::client_of(client).create(c::text(name, name_length, "name"), size,
                                                   c::put_options(options)),
                       out);
  });
}

void* spillway_writer_data(const spillway_writer* writer) {
  return writer != nullptr ? writer->writer.bytes().data() : nullptr;
}

size_t spillway_writer_size(const spillway_writer* writer) {
  return writer != nullptr ? writer->writer.bytes().size() : 0;
}

int spillway_writer_in_shared_memory(const spillway_writer* writer) {
  return writer != nullptr && writer->writer.in_shared_memory() ? 1 : 0;
}

spillway_code spillway_writer_shrink(spillway_writer* writer, uint64_t size) {
  return c::guarded([&] { return c::code_of(c::required(writer, "writer").writer.shrink(size)); });
}

spillway_code spillway_writer_seal(spillway_writer* writer, spillway_view* view) {
  return c::seal_writer(writer, view);
}

void spillway_writer_free(spillway_writer* writer) { delete writer; }

spillway_code spillway_create_stream(spillway_client* client, const char* name, size_t name_length,
                                     uint64_t expected_size, const spillway_put_options* options,
                                     spillway_stream_writer** writer) {
  return c::guarded([&] {
    auto& out = c::output(writer, "writer");
    return c::hand_out(c::client_of(client).create_stream(
                           c::text(name, name_length, "name"), c::put_options(options),
                           expected_size != 0 ? std::optional(expected_size) : std::nullopt),
                       out);
  });
}

spillway_code spillway_stream_writer_write(spillway_stream_writer* writer, const void* data,
                                           size_t size) {
  return c::guarded([&] {
    return c::code_of(c::required(writer, "writer").writer.write(c::bytes(data, size, "data")));
  });
}

uint64_t spillway_stream_writer_size(const spillway_stream_writer* writer) {
  return writer != nullptr ? writer->writer.size() : 0;
}

const void* spillway_stream_writer_written(const spillway_stream_writer* writer) {
  return writer != nullptr ? writer->writer.written().data() : nullptr;
}

spillway_code spillway_stream_writer_seal(spillway_stream_writer* writer, spillway_view* view) {
  return c::seal_writer(writer, view);
}

void spillway_stream_writer_free(spillway_stream_writer* writer) { delete writer; }

spillway_code spillway_open_stream(spillway_client* client, const char* name, size_t name_length,
                                   int64_t wait_ms, spillway_stream_reader** reader) {
  return c::guarded([&] {
    auto& out = c::output(reader, "reader");
    const auto wait = c::time(wait_ms, "wait_ms").value_or(spillway::Timeout::zero());
    return c::hand_out(c::client_of(client).open_stream(c::text(name, name_length, "name"), wait),
                       out);
  });
}

spillway_code spillway_stream_reader_read(spillway_stream_reader* reader, void* into, size_t size,
                                          size_t* count) {
  return c::guarded([&] {
    auto& out = c::output(count, "count");
    const auto buffer = c::array(static_cast<std::byte*>(into), size, "into");
    return c::hand_out_count(c::required(reader, "reader").reader.read(buffer), &out);
  });
}

spillway_code spillway_stream_reader_seek(spillway_stream_reader* reader, uint64_t position) {
  return c::guarded(
      [&] { return c::code_of(c::required(reader, "reader").reader.seek(position)); });
}

uint64_t spillway_stream_reader_position(const spillway_stream_reader* reader) {
  return reader != nullptr ? reader->reader.position() : 0;
}

uint64_t spillway_stream_reader_size(const spillway_stream_reader* reader) {
  return reader != nullptr ? reader->reader.size() : 0;
}

uint64_t spillway_stream_reader_type(const spillway_stream_reader* reader) {
  return reader != nullptr ? reader->reader.type() : 0;
}

void spillway_stream_reader_free(spillway_stream_reader* reader) { delete reader; }

spillway_code spillway_get_or_compute(spillway_client* client, const char* name, size_t name_length,
                                      spillway_compute_callback compute, void* context,
                                      const spillway_put_options* options, int64_t wait_ms,
                                      spillway_view* view) {
  return c::guarded([&] {
    auto& out = c::output(view, "view");
    if (compute == nullptr) c::refuse_null("compute");
    const auto run = [&](spillway::Claim claim) {
      return c::run_compute(compute, context, std::move(claim));
    };
    return c::hand_out(c::client_of(client).get_or_compute(
                           c::text(name, name_length, "name"), run, c::put_options(options),
                           c::time(wait_ms, "wait_ms").value_or(spillway::kForever)),
                       out);
  });
}

spillway_code spillway_claim_create(spillway_claim* claim, uint64_t size, const uint64_t* type,
                                    spillway_writer** writer) {
  return c::guarded([&] {
    auto& out = c::output(writer, "writer");
    return c::hand_out(c::required(claim, "claim").claim.create(size, c::type_if_given(type)), out);
  });
}

spillway_code spillway_claim_create_stream(spillway_claim* claim, const uint64_t* type,
                                           spillway_stream_writer** writer) {
  return c::guarded([&] {
    auto& out = c::output(writer, "writer");
    return c::hand_out(c::required(claim, "claim").claim.create_stream(c::type_if_given(type)),
                       out);
  });
}
