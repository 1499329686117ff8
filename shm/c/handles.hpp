#pragma once

#include <cstring>
#include <memory>
#include <new>
#include <string>

#include "shm/c/arguments.hpp"
#include "shm/c/errors.hpp"
#include "shm/client/session/access.hpp"
#include "spillway/client.hpp"

struct spillway_client {
  spillway::Client client;
  std::string store = client.store();
  std::string store_id = client.store_id();
};
struct spillway_task {
  spillway::Task task;
};
struct spillway_consumer {
  spillway::Consumer consumer;
};

namespace spillway::c {

inline const Client& client_of(const spillway_client* handle) {
  return required(handle, "client").client;
}

// Wraps a C++ handle in its C one.
template <typename Handle, typename Value>
spillway_code hand_out(Result<Value>&& result, Handle*& handle) {
  if (result) handle = new Handle{std::move(*result)};
  return code_of(result.status());
}

// `count` may be null.
template <typename Count>
spillway_code hand_out_count(const Result<Count>& result, Count* count) {
  if (result && count != nullptr) *count = *result;
  return code_of(result.status());
}

// A C view keeps its pin in its opaque words. A pin has no pointer to itself, so the caller may
// move those, and zeros are a pin that holds nothing.
static_assert(sizeof(detail::Pin) <= sizeof(spillway_view::opaque) &&
              alignof(detail::Pin) <= alignof(spillway_view));

inline spillway_code hand_out_view(View&& from, spillway_view& view) {
  view.data = from.bytes().data();
  view.size = from.size();
  view.type = from.type();
  view.in_shared_memory = from.in_shared_memory() ? 1 : 0;
  new (view.opaque) detail::Pin(std::move(detail::Access::pin_of(from)));
  return SPILLWAY_OK;
}

inline spillway_code hand_out(Result<View>&& result, spillway_view& view) {
  return result ? hand_out_view(std::move(*result), view) : record_failure(result.status());
}

inline detail::Pin& pin_in(spillway_view& view) {
  return *std::launder(reinterpret_cast<detail::Pin*>(view.opaque));
}

}  // namespace spillway::c
