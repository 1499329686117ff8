#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "spillway/client.hpp"

// Blocks on their way from one process to another, which must outlive the first, but not the job.
// Meanwhile they belong to a keeper: an attachment that does nothing else, and whose pin row its
// senders and receivers write for it under the lock. All that it has goes when it ends.
namespace spillway::detail {

// Means the same in every process.
struct Keeper {
  std::uint64_t tenure;
  std::int64_t pid;  // A store that is served again counts its tenures anew.
};

// `client` must make no other call from now on.
Result<Keeper> become_keeper(const Client& client);

// Makes the keeper the owner of a block in this client's place. Fails with kNoStore if the keeper
// has ended, and the block is then still this client's.
Status hand_over(const Client& client, std::string_view name, const Keeper& keeper);

// Whether `bytes` lie in a view of this store, or unwritten in a copy-on-write mapping of one.
bool is_in_block(const Client& client, std::span<const std::byte> bytes);

// Has the keeper hold the block of which `bytes` are a part, even if that is removed or replaced,
// for as long as it owns a new empty block called `voucher`. Returns where in the block they start.
// Fails with kNotFound if they are in no block.
Result<std::uint64_t> hand_over_view(const Client& client, std::string_view voucher,
                                     std::span<const std::byte> bytes, const Keeper& keeper);
// Exchanges a voucher for a view of that range. Of all that try, one succeeds.
Result<View> take_view(const Client& client, std::string_view voucher, std::uint64_t start,
                       std::uint64_t size, const Keeper& keeper);

// The blocks and vouchers that the keeper has now. It takes no lock, and reads no other name.
Result<std::vector<std::string>> names_kept(const Client& client, const Keeper& keeper);

}  // namespace spillway::detail
