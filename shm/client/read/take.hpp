#pragma once

#include <functional>
#include <string_view>

#include "spillway/client.hpp"

namespace spillway::detail {

// Gets a block and removes that very block, so that of several takers exactly one succeeds, and a
// replacement is never removed unread. `read` runs before the removal, so nothing is lost if it
// throws. It runs again if the block was removed or replaced meanwhile; the last run counts.
Status take(const Client& client, std::string_view name, const GetOptions& options,
            const std::function<void(View)>& read);

}  // namespace spillway::detail
