#include <algorithm>

#include "shm/c/handles.hpp"

namespace spillway::c {
namespace {

std::string_view name_in_batch(const spillway_bytes& name) {
  return text(static_cast<const char*>(name.data), name.size, "a name's data");
}

std::vector<std::string> copy_names(const spillway_bytes* names, std::size_t count) {
  const auto given = array(names, count, "names");
  std::vector<std::string> copies;
  copies.reserve(count);
  for (const spillway_bytes& name : given) copies.emplace_back(name_in_batch(name));
  return copies;
}

// `call` returns an outcome for each item, or throws for them all.
template <typename Call>
spillway_code guarded_batch(std::size_t count, spillway_code* codes, Call call) {
  bool recorded = false;
  const spillway_code code = guarded([&] {
    const spillway_code first = record_batch(call(), codes);
    recorded = true;
    return first;
  });
  if (!recorded)
    record_failed_batch(count <= PTRDIFF_MAX / sizeof(spillway_view) ? count : 0, codes);
  return code;
}

}  // namespace
}  // namespace spillway::c

namespace c = spillway::c;

spillway_code spillway_put_many(spillway_client* client, size_t count, const spillway_bytes* names,
                                const spillway_bytes* values, const spillway_put_options* options,
                                spillway_code* codes) {
  return c::guarded_batch(count, codes, [&] {
    const auto all_names = c::array(names, count, "names");
    const auto all_values = c::array(values, count, "values");
    std::vector<spillway::NamedBytes> blocks(count);
    for (std::size_t i = 0; i < count; ++i) {
      blocks[i] = {c::name_in_batch(all_names[i]),
                   c::bytes(all_values[i].data, all_values[i].size, "a value's data")};
    }
    return c::client_of(client).put_many(blocks, c::put_options(options));
  });
}

spillway_code spillway_get_many(spillway_client* client, size_t count, const spillway_bytes* names,
                                const spillway_get_options* options, spillway_view* views,
                                spillway_code* codes) {
  return c::guarded_batch(count, codes, [&] {
    const auto out = c::array(views, count, "views");
    std::ranges::fill(out, spillway_view{});
    auto results =
        c::client_of(client).get_many(c::copy_names(names, count), c::get_options(options));
    std::vector<spillway::Status> outcomes;
    outcomes.reserve(count);
    for (std::size_t i = 0; i < count; ++i) {
      outcomes.push_back(results[i].status());
      if (results[i]) c::hand_out(std::move(results[i]), out[i]);
    }
    return outcomes;
  });
}

spillway_code spillway_remove_many(spillway_client* client, size_t count,
                                   const spillway_bytes* names, spillway_code* codes) {
  return c::guarded_batch(
      count, codes, [&] { return c::client_of(client).remove_many(c::copy_names(names, count)); });
}

spillway_code spillway_prefetch(spillway_client* client, size_t count, const spillway_bytes* names,
                                size_t* started) {
  if (started != nullptr) *started = 0;
  return c::guarded([&] {
    return c::hand_out_count(c::client_of(client).prefetch(c::copy_names(names, count)), started);
  });
}
