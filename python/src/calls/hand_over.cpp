#include "shm/client/hand_over.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "python/src/codec/parts.hpp"
#include "python/src/interpreter/bindings.hpp"
#include "python/src/interpreter/exported_buffer.hpp"
#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"

// What Store.transport() needs of a client; see shm/client/hand_over.hpp.
namespace spillway::python {
namespace {

detail::Keeper to_keeper(const nb::tuple& keeper) {
  return {nb::cast<std::uint64_t>(keeper[0]), nb::cast<std::int64_t>(keeper[1])};
}

nb::tuple become_keeper(const Client& client) {
  const detail::Keeper keeper = without_gil([&] { return detail::become_keeper(client); });
  return nb::make_tuple(keeper.tenure, keeper.pid);
}

void hand_over(const Client& client, nb::handle name, const nb::tuple& keeper) {
  const auto text = utf8(name);
  const detail::Keeper to = to_keeper(keeper);
  without_gil([&] { return detail::hand_over(client, text, to); });
}

bool is_in_block(const Client& client, nb::handle data) {
  return detail::is_in_block(client, Borrowed(data, PyBUF_ANY_CONTIGUOUS).bytes());
}

// None for bytes that are not a block's, which is too common for an exception.
nb::object hand_over_view(const Client& client, nb::handle voucher, nb::handle data,
                          const nb::tuple& keeper) {
  const auto text = utf8(voucher);
  const detail::Keeper to = to_keeper(keeper);
  const Borrowed borrowed(data, PyBUF_ANY_CONTIGUOUS);
  Result<std::uint64_t> start = [&] {
    const GilReleased released;
    return detail::hand_over_view(client, text, borrowed.bytes(), to);
  }();
  if (start.code() != Code::kNotFound) return nb::int_(check(std::move(start)));
  check(Status());
  return nb::none();
}

nb::object take_view(const Client& client, nb::handle voucher, std::uint64_t start,
                     std::uint64_t size, const nb::tuple& keeper) {
  const auto text = utf8(voucher);
  const detail::Keeper from = to_keeper(keeper);
  return to_memoryview(
      nb::cast(without_gil([&] { return detail::take_view(client, text, start, size, from); })));
}

std::vector<std::string> names_kept(const Client& client, const nb::tuple& keeper) {
  return check(detail::names_kept(client, to_keeper(keeper)));
}

// How many are taken, and how many there are.
nb::tuple worker_slots(const Client& client) {
  const segment::Segment& segment = *detail::Access::attachment_of(client).mapped();
  const std::span used(
      segment.slots + segment::kFirstWorkerSlot,
      segment.slots + std::max(segment::kFirstWorkerSlot, segment.control.slot_limit.load()));
  const auto is_taken = [](const auto& slot) { return slot.state != segment::SlotState::kVacant; };
  return nb::make_tuple(std::ranges::count_if(used, is_taken), segment.shape.max_workers);
}

// Unlike a writer's export this neither zeroes nor maps the block, so `write` must write all of it,
// and keep nothing that refers to it.
nb::object fill(const Client& client, nb::handle name, std::uint64_t size, const nb::tuple& options,
                nb::handle write) {
  const auto text = utf8(name);
  const PutOptions settings = to_put_options(options);
  Writer writer = without_gil([&] { return client.create(text, size, settings); });
  call_python(write, memoryview_of(writer.bytes(), nb::none()));
  return to_memoryview(nb::cast(without_gil([&] { return writer.seal_to_view(); })));
}

}  // namespace

void bind_hand_over(nb::class_<Client>& client) {
  client.def("become_keeper", become_keeper)
      .def("hand_over", hand_over)
      .def("is_in_block", is_in_block)
      .def("hand_over_view", hand_over_view)
      .def("take_view", take_view)
      .def("names_kept", names_kept)
      .def("worker_slots", worker_slots)
      .def("fill", fill);
}

}  // namespace spillway::python
