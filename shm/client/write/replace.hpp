#pragma once

#include "shm/store/blocks/blocks.hpp"
#include "spillway/client.hpp"

namespace spillway::detail {

// Client::replace() of bytes that lie in several places. It too takes bounded memory.
Status replace(const Client& client, const Revision& revision, store::Pieces pieces,
               const PutOptions& options);

}  // namespace spillway::detail
