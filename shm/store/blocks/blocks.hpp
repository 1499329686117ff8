#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "shm/store/blocks/predecessor.hpp"
#include "shm/store/directory/directory.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/transactions/tables.hpp"

// Making blocks and removing them.
namespace spillway::store {

// A block's bytes, which lie in several places.
using Pieces = std::span<const std::span<const std::byte>>;
inline void join_pieces(Pieces pieces, std::byte* to) {
  for (const auto piece : pieces) to = std::copy_n(piece.data(), piece.size(), to);
}

struct NewBlock {
  Name name;
  std::string_view group;
  Level level;
  Timeout ttl = kForever;
  std::uint64_t expires_at = 0;  // As in Times. It counts if there is no ttl.
  std::optional<Predecessor> predecessor = {};

  bool may_follow(const Segment& segment, Id sealed) const {
    return !predecessor || predecessor->is(segment, sealed);
  }
};

// A table that must grow before this block can be entered.
std::optional<Table> lacking_row(const Locked& locked, const NewBlock& block);
// The same for one that has its row of blocks already.
std::optional<Table> lacking_row_beside(const Locked& locked, const NewBlock& block);

// These need the name's site as it is now, and no row lacking.

// Reserves the name for this slot, and `charge` bytes if they can be had as things stand.
Id open_draft(Locked& locked, const NewBlock& block, const NameSite& site, bool owned,
              std::uint64_t charge);
// A whole put in one transaction, in place of any sealed block of that name. The ledger must admit
// it. False if no hole fits.
inline constexpr std::size_t kLargestCopyUnderLock = 4 * kKiB;
bool store_small(Locked& locked, const NewBlock& block, const NameSite& site,
                 std::span<const std::byte> bytes, TypeTag type);

// The same for a block that has no room in its pool. False if staging has none either.
bool store_staged(Locked& locked, const NewBlock& block, const NameSite& site,
                  std::span<const std::byte> bytes, TypeTag type);

// The same for a block that is on disk already, whose name must be free.
Id store_on_disk(Locked& locked, const NewBlock& block, const NameSite& site, std::uint64_t length,
                 TypeTag type, const Times& times, const iouring::Location& copy);

// The draft's bytes are in its pool, in staging or on disk. Fails with kAlreadyExists if a block of
// its name was sealed meanwhile, unless it may `replace` that. To expire, it must have been opened
// with a ttl. Fails with kChanged if it has a predecessor, and that is not what its name has.
Status seal(Locked& locked, Id id, std::uint64_t size, TypeTag type, bool replace,
            const Times& times, const std::optional<Predecessor>& predecessor = {});
Status name_taken(std::string_view name);
// Hands a draft's unfinished disk copy to the coordinator, and frees what it has in staging.
Status discard_draft_copy(Lock& lock, Id id, const segment::WaitLimit& wait_limit);

// For a block or a draft. Its name goes now, and its memory with its last pin.
void remove_block(Locked& locked, Id id);
// For a destructor that cannot get the lock: its next holder removes the draft or page.
void abandon(const Segment& segment, Id id);
// If nothing pins a watched block any more, frees it or makes it a candidate for eviction again.
void settle(Locked& locked, Id id);
// Ends a slot's ownership, and with the last owner the block.
void disown(Locked& locked, Id id, Id slot);

}  // namespace spillway::store
