#pragma once

#include <span>
#include <string_view>

#include "shm/client/session.hpp"

namespace spillway::detail {

Status put_block(Session& session, std::string_view name, std::span<const std::byte> bytes,
                 const PutOptions& options);

}  // namespace spillway::detail
