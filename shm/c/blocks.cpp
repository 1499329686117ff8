#include "shm/c/handles.hpp"

namespace c = spillway::c;

struct spillway_hold {
  spillway::Hold hold;
};

spillway_code spillway_attach(const spillway_attach_options* options, spillway_client** client) {
  return c::guarded([&] {
    auto& out = c::output(client, "client");
    return c::hand_out(spillway::Client::attach(c::attach_options(options)), out);
  });
}

void spillway_detach(spillway_client* client) { delete client; }

const char* spillway_store_name(const spillway_client* client) {
  return client != nullptr ? client->store.c_str() : "";
}

const char* spillway_store_id(const spillway_client* client) {
  return client != nullptr ? client->store_id.c_str() : "";
}

[[gnu::hot, gnu::flatten]] spillway_code spillway_put(spillway_client* client, const char* name,
                                                      size_t name_length, const void* data,
                                                      size_t size,
                                                      const spillway_put_options* options) {
  return c::guarded([&] {
    return c::code_of(c::client_of(client).put(
        c::text(name, name_length, "name"), c::bytes(data, size, "data"), c::put_options(options)));
  });
}

spillway_code spillway_hold_block(spillway_client* client, const char* name, size_t name_length,
                                  const spillway_get_options* options, spillway_hold** hold) {
  return c::guarded([&] {
    auto& out = c::output(hold, "hold");
    return c::hand_out(
        c::client_of(client).hold(c::text(name, name_length, "name"), c::get_options(options)),
        out);
  });
}

void spillway_hold_release(spillway_hold* hold) { delete hold; }

spillway_code spillway_remove(spillway_client* client, const char* name, size_t name_length) {
  return c::guarded(
      [&] { return c::code_of(c::client_of(client).remove(c::text(name, name_length, "name"))); });
}

spillway_code spillway_remove_group(spillway_client* client, const char* group, size_t group_length,
                                    size_t* removed) {
  if (removed != nullptr) *removed = 0;
  return c::guarded([&] {
    return c::hand_out_count(
        c::client_of(client).remove_group(c::text(group, group_length, "group")), removed);
  });
}

spillway_code spillway_remove_prefix(spillway_client* client, const char* prefix,
                                     size_t prefix_length, size_t* removed) {
  if (removed != nullptr) *removed = 0;
  return c::guarded([&] {
    return c::hand_out_count(
        c::client_of(client).remove_prefix(c::text(prefix, prefix_length, "prefix")), removed);
  });
}

spillway_code spillway_expect_blocks(spillway_client* client, const char* group,
                                     size_t group_length, uint64_t count) {
  return c::guarded([&] {
    return c::code_of(
        c::client_of(client).expect_blocks(c::text(group, group_length, "group"), count));
  });
}

spillway_code spillway_lease_group(spillway_client* client, const char* group, size_t group_length,
                                   int64_t duration_ms) {
  return c::guarded([&] {
    return c::code_of(c::client_of(client).lease_group(c::text(group, group_length, "group"),
                                                       spillway::Timeout(duration_ms)));
  });
}

spillway_code spillway_own(spillway_client* client, const char* name, size_t name_length) {
  return c::guarded(
      [&] { return c::code_of(c::client_of(client).own(c::text(name, name_length, "name"))); });
}

spillway_code spillway_disown(spillway_client* client, const char* name, size_t name_length) {
  return c::guarded(
      [&] { return c::code_of(c::client_of(client).disown(c::text(name, name_length, "name"))); });
}

spillway_code spillway_flush(spillway_client* client) {
  return c::guarded([&] { return c::code_of(c::client_of(client).flush()); });
}
