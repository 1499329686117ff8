#pragma once

#include "shm/client/pinning.hpp"

namespace spillway::detail {

// Spark's get: pins, stamps, counts the hit, and starts a promotion that it does not wait for.
Result<Pin> use_block(Session& session, std::string_view name, Pin::Kind kind,
                      const GetOptions& options);

[[gnu::noinline]] Result<View> get_view(Session& session, std::string_view name,
                                        const GetOptions& options);

}  // namespace spillway::detail
