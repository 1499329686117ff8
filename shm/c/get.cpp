#include "shm/client/read/get.hpp"

#include "shm/c/handles.hpp"
#include "shm/client/session/attachment.hpp"

namespace spillway::c {
namespace {

[[gnu::noinline]] spillway_code get_in_general(spillway_client* client, const char* name,
                                               size_t name_length,
                                               const spillway_get_options* options,
                                               spillway_view* view) {
  return guarded([&] {
    auto& out = output(view, "view");
    return hand_out(client_of(client).get(text(name, name_length, "name"), get_options(options)),
                    out);
  });
}

// No option bears on a resident block, but bad ones must be refused all the same.
bool is_plainly_valid(const spillway_get_options* options) {
  return options == nullptr || (options->struct_size == sizeof *options && options->wait_ms >= 0 &&
                                (options->flags & ~kGetFlags) == 0);
}

}  // namespace
}  // namespace spillway::c

namespace c = spillway::c;

// A hit stays in this function, as going through Client::get() would add a fifth to its time.
[[gnu::hot, gnu::flatten]] spillway_code spillway_get(spillway_client* client, const char* name,
                                                      size_t name_length,
                                                      const spillway_get_options* options,
                                                      spillway_view* view) {
  namespace detail = spillway::detail;
  if (client != nullptr && name != nullptr && view != nullptr && c::is_plainly_valid(options))
      [[likely]] {
    if (name_length == SPILLWAY_STRLEN) name_length = std::strlen(name);
    detail::Session* session = detail::Access::attachment_of(client->client).session_if_ready();
    const auto hit = [&](spillway::View&& found) {
      return c::hand_out_view(std::move(found), *view);
    };
    const auto get = [&] {
      return detail::get_if_resident(*session, {name, name_length}, hit,
                                     []() -> spillway_code { return SPILLWAY_NOT_FOUND; });
    };
    if (session != nullptr && name_length <= spillway::kMaxNameLength &&
        c::guarded(get) == SPILLWAY_OK) [[likely]] {
      return SPILLWAY_OK;
    }
  }
  return c::get_in_general(client, name, name_length, options, view);
}

void spillway_view_release(spillway_view* view) {
  if (view == nullptr) return;
  std::destroy_at(&c::pin_in(*view));
  *view = {};
}
