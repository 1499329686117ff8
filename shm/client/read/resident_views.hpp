#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "spillway/client.hpp"

namespace spillway::detail {

// What a get can tell without a lock, a wait or a message.
struct Glance {
  std::optional<View> view;
  bool is_absent = false;
};
// Counts a hit, and a miss if that is `final`.
Glance glance_at(const Client& client, std::string_view name, bool final);

// Gets those of the blocks that can be had at once, and leaves the others, with no miss counted.
// It takes a batch through each step together, so that the cache misses of
// one name overlap with those of the next.
std::vector<std::optional<View>> resident_views(const Client& client,
                                                std::span<const std::string_view> names);

}  // namespace spillway::detail
