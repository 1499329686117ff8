#include <fmt/format.h>

#include <algorithm>

#include "shm/c/handles.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/store/directory/name.hpp"

namespace spillway::c {
namespace {

static_assert(kMaxNameLength < sizeof(spillway_block_info::name));

// All that the caller's struct has after its size, zeroed.
std::span<std::byte> fields_of(spillway_block_info* info) {
  const std::size_t size = checked_struct_size(required(info, "info").struct_size, "info");
  const auto fields = std::span(reinterpret_cast<std::byte*>(info), size).subspan(sizeof size);
  std::ranges::fill(fields, std::byte{0});
  return fields;
}

void describe_block(const BlockInfo& block, std::span<std::byte> fields) {
  spillway_block_info info{};
  info.size = block.size;
  info.type = block.type;
  info.level = static_cast<std::int32_t>(block.level);
  info.flags = (block.in_memory ? SPILLWAY_BLOCK_IN_MEMORY : 0) |
               (block.on_disk ? SPILLWAY_BLOCK_ON_DISK : 0) |
               (block.owned ? SPILLWAY_BLOCK_OWNED : 0);
  info.age_ms = block.age.count();
  info.ttl_ms = block.ttl.value_or(kForever).count();
  info.name_length = block.name.copy(info.name, kMaxNameLength);
  info.group_length = block.group.copy(info.group, kMaxNameLength);
  const auto ours = std::as_bytes(std::span(&info, 1)).subspan(sizeof info.struct_size);
  std::copy_n(ours.data(), std::min(ours.size(), fields.size()), fields.data());
}

// contains() is false for a bad name and a stopped store too.
Status require_true_miss(const Client& client, std::string_view name) {
  if (Status valid = store::validate_name(name, "block"); !valid) return valid;
  const segment::Segment& segment = *detail::Access::attachment_of(client).mapped();
  return segment.stopped() ? segment::store_stopped(segment.file.name()) : segment.catch_up();
}

}  // namespace
}  // namespace spillway::c

namespace c = spillway::c;

struct spillway_listing {
  std::vector<spillway::BlockInfo> blocks;
};

spillway_code spillway_contains(spillway_client* client, const char* name, size_t name_length,
                                int* found) {
  return c::guarded([&]() -> spillway_code {
    int& out = c::output(found, "found");
    const std::string_view text = c::text(name, name_length, "name");
    out = c::client_of(client).contains(text) ? 1 : 0;
    return out != 0 ? SPILLWAY_OK : c::code_of(c::require_true_miss(client->client, text));
  });
}

spillway_code spillway_info(spillway_client* client, const char* name, size_t name_length,
                            spillway_block_info* info) {
  return c::guarded([&] {
    const auto fields = c::fields_of(info);
    const auto block = c::client_of(client).info(c::text(name, name_length, "name"));
    if (block) c::describe_block(*block, fields);
    return c::code_of(block.status());
  });
}

spillway_code spillway_list(spillway_client* client, const char* group, size_t group_length,
                            const char* prefix, size_t prefix_length, spillway_listing** listing) {
  return c::guarded([&] {
    auto& out = c::output(listing, "listing");
    std::optional<std::string_view> only;
    if (group != nullptr || group_length != 0) only = c::text(group, group_length, "group");
    return c::hand_out(c::client_of(client).list(only, c::text(prefix, prefix_length, "prefix")),
                       out);
  });
}

size_t spillway_listing_count(const spillway_listing* listing) {
  return listing != nullptr ? listing->blocks.size() : 0;
}

spillway_code spillway_listing_get(const spillway_listing* listing, size_t index,
                                   spillway_block_info* info) {
  return c::guarded([&]() -> spillway_code {
    const auto fields = c::fields_of(info);
    const auto& blocks = c::required(listing, "listing").blocks;
    if (index >= blocks.size())
      c::refuse(fmt::format("a listing of {} blocks has none at index {}", blocks.size(), index));
    c::describe_block(blocks[index], fields);
    return SPILLWAY_OK;
  });
}

void spillway_listing_free(spillway_listing* listing) { delete listing; }

spillway_code spillway_report_json(spillway_client* client, char** json) {
  return c::guarded([&]() -> spillway_code {
    char*& out = c::output(json, "json");
    const std::string text = spillway::to_json(c::client_of(client).report().value());
    out = new char[text.size() + 1];
    std::memcpy(out, text.c_str(), text.size() + 1);
    return SPILLWAY_OK;
  });
}

void spillway_json_free(char* json) { delete[] json; }
