#include "shm/c/handles.hpp"

namespace c = spillway::c;

struct spillway_revision {
  spillway::Revision revision;
};

spillway_code spillway_get_for_update(spillway_client* client, const char* name, size_t name_length,
                                      spillway_view* view, spillway_revision** revision) {
  return c::guarded([&] {
    if (revision != nullptr) *revision = nullptr;
    auto& view_out = c::output(view, "view");
    auto& revision_out = c::output(revision, "revision");
    auto current = c::client_of(client).get_for_update(c::text(name, name_length, "name"));
    if (!current) return c::code_of(current.status());
    revision_out = new spillway_revision{std::move(current->revision)};
    return c::hand_out_view(std::move(current->view), view_out);
  });
}

int spillway_revision_exists(const spillway_revision* revision) {
  return revision != nullptr && revision->revision.exists() ? 1 : 0;
}

spillway_code spillway_replace(spillway_client* client, const spillway_revision* revision,
                               const void* data, size_t size, const spillway_put_options* options) {
  return c::guarded([&] {
    return c::code_of(c::client_of(client).replace(c::required(revision, "revision").revision,
                                                   c::bytes(data, size, "data"),
                                                   c::put_options(options)));
  });
}

void spillway_revision_free(spillway_revision* revision) { delete revision; }
