#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "python/src/codec/parts.hpp"
#include "python/src/interpreter/bindings.hpp"
#include "python/src/interpreter/guarded.hpp"
#include "shm/client/compute/get_or_compute.hpp"
#include "shm/client/compute/name_watch.hpp"

// Computing a block once, and waiting for blocks without blocking.
namespace spillway::python {
namespace {

Result<View> seal_encoded(const nb::tuple& encoded, Claim& claim) {
  const Parts parts(encoded);
  const GilReleased released;
  auto writer = claim.create(parts.size(), parts.type());
  if (!writer) return writer.status();
  if (Status copied = parts.copy_to(writer->bytes()); !copied) return copied;
  return writer->seal_to_view();
}

// None if another is computing it, and `may_wait()` says no.
nb::object get_or_compute(const Client& client, nb::handle name, nb::handle compute,
                          const nb::tuple& options, nb::handle wait, nb::handle may_wait) {
  const auto text = utf8(name);
  const PutOptions settings = to_put_options(options);
  const Timeout limit = to_timeout(wait);
  const Client::Compute run = [compute](Claim claim) -> Result<View> {
    const GilHeld gil;
    return seal_encoded(nb::borrow<nb::tuple>(call_python(compute)), claim);
  };
  bool waits = true;
  const auto if_claimed = [&] {
    const GilHeld gil;
    waits = call_python(may_wait).is(Py_True);
    return waits ? detail::IfClaimed::kWait : detail::IfClaimed::kFail;
  };
  Result<View> view = [&] {
    const GilReleased released;
    return detail::get_or_compute(client, text, run, settings, limit,
                                  {.if_claimed = if_claimed, .revocable = true});
  }();
  if (!waits) return nb::none();
  return type_and_bytes(check(std::move(view)));
}

struct NamedClaim {
  Client client;
  std::string name;
  bool shared_only;
  Claim claim;
};
using OpenClaim = Guarded<NamedClaim>;

std::unique_ptr<OpenClaim> try_claim(const Client& client, nb::handle name,
                                     const nb::tuple& options) {
  const auto text = utf8(name);
  const PutOptions settings = to_put_options(options);
  auto claim = without_gil([&] { return detail::try_claim(client, text, settings); });
  if (!claim) return nullptr;
  auto named = std::make_unique<NamedClaim>(
      NamedClaim{client, std::string(text), settings.shared_only, *std::move(claim)});
  return std::make_unique<OpenClaim>(std::move(named), "claim", "sealed or aborted");
}

nb::tuple seal_claim(OpenClaim& open, const nb::tuple& encoded) {
  return type_and_bytes(open.use([&](NamedClaim& named) {
    Result<View> sealed = seal_encoded(encoded, named.claim);
    return without_gil([&] {
      return detail::own_or_theirs(named.client, named.name, {.shared_only = named.shared_only},
                                   std::move(sealed));
    });
  }));
}

using detail::NameWatch;

bool add_waiter(NameWatch& watch, nb::handle name, bool or_unclaimed, NameWatch::Waiter waiter) {
  return watch.add({std::string(utf8(name)), or_unclaimed}, waiter);
}

void remove_waiter(NameWatch& watch, nb::handle name, bool or_unclaimed, NameWatch::Waiter waiter) {
  watch.remove({std::string(utf8(name)), or_unclaimed}, waiter);
}

std::vector<NameWatch::Waiter> next_waiters(NameWatch& watch) {
  const GilReleased released;
  return watch.next();
}

}  // namespace

void bind_computing(nb::module_& module, nb::class_<Client>& client) {
  nb::class_<OpenClaim>(module, "Claim").def("seal", seal_claim).def("abort", &OpenClaim::drop);
  nb::class_<NameWatch>(module, "NameWatch")
      .def("add", add_waiter)
      .def("remove", remove_waiter)
      .def("next", next_waiters);
  client.def("get_or_compute", get_or_compute, kAny, kAny, kAny, kAny, kAny)
      .def("try_claim", try_claim, kAny, kAny)
      .def("watch", [](const Client& self) { return std::make_unique<NameWatch>(self); });
}

}  // namespace spillway::python
