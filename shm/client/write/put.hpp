#pragma once

#include <span>
#include <string_view>

#include "shm/client/session/session.hpp"
#include "shm/store/blocks/blocks.hpp"
#include "spillway/client.hpp"

namespace spillway::detail {

Status put_block(Session& session, const store::NewBlock& block, std::span<const std::byte> bytes,
                 const PutOptions& options);

// Puts as many of the first as this thread's stash is filled for, and returns how many.
std::size_t put_in_one_turn(Session& session, std::span<const store::NewBlock> blocks,
                            std::span<const NamedBytes> items, const PutOptions& options);

// Puts them end to end, as one block.
Status put_pieces(Session& session, const store::NewBlock& block, store::Pieces pieces,
                  const PutOptions& options);
Status put_pieces(const Client& client, std::string_view name, store::Pieces pieces,
                  const PutOptions& options);
// For an event loop. False if the put would wait, take long or fail, and so is one for a thread.
bool put_without_waiting(const Client& client, std::string_view name, store::Pieces pieces,
                         const PutOptions& options);

}  // namespace spillway::detail
