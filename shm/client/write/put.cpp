#include "shm/client/write/put.hpp"

#include "shm/client/session/attachment.hpp"
#include "shm/client/session/failures.hpp"
#include "shm/client/session/stashes.hpp"
#include "shm/client/write/draft.hpp"
#include "shm/store/blocks/groups.hpp"
#include "shm/store/eviction/cold_blocks.hpp"
#include "shm/store/eviction/eviction.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/stash/totals.hpp"
#include "spillway/client.hpp"

namespace spillway {
namespace detail {
namespace {

// A page fault in the caller's memory, as of a mapped file, must not come under the lock.
void touch_pages(std::span<const std::byte> bytes) {
  static_assert(store::kLargestCopyUnderLock <= alloc::kPageSize);
  if (bytes.empty()) return;
  const volatile std::byte* first = bytes.data();
  [[maybe_unused]] const std::byte ends[] = {first[0], first[bytes.size() - 1]};
}

enum class QuickRoom : std::uint8_t { kMade, kImpossible, kNotAtOnce };

[[gnu::noinline]] QuickRoom evict_at_once(store::Locked& locked, const store::NewBlock& block,
                                          std::uint64_t charge) {
  const Pool pool = traits(block.level).pool;
  store::reconcile_stashes(locked, pool);
  const auto need = locked.segment.pool(pool).ledger.storage_shortfall(charge);
  if (need == 0) return QuickRoom::kMade;
  if (!need) return QuickRoom::kImpossible;
  if (locked.segment.pool(pool).precedence_until_ns.load(std::memory_order_relaxed) != 0 ||
      store::expiry_is_due(locked.segment)) {  // Those blocks go first.
    return QuickRoom::kNotAtOnce;
  }
  const Id exempt = block.group.empty() ? kNil : store::find_group(locked, block.group);
  if (store::evictable_bytes(locked.segment, pool, exempt) < *need) return QuickRoom::kImpossible;
  const auto outcome = store::evict(locked, {pool, exempt, *need, charge, &block.name});
  return outcome.kind == store::EvictionOutcome::Kind::kDone ? QuickRoom::kMade
                                                             : QuickRoom::kNotAtOnce;
}

bool can_be_stashed(const Session& session, const store::NewBlock& block, std::uint64_t length,
                    const PutOptions& options) {
  const LevelTraits& level = traits(block.level);
  return level.memory && !options.owned && session.segment.shape.persistent == 0 &&
         store::suits_stash(session.segment, level.pool, length);
}

Result<bool> try_stash(Session& session, const store::NewBlock& block, store::Pieces pieces,
                       std::uint64_t length, const PutOptions& options, Insistence insistence) {
  if (!can_be_stashed(session, block, length, options)) return false;
  return from_stash(session, traits(block.level).pool, insistence, [&](store::Turn& turn) {
    return turn.put(block, pieces, length, options.type, options.replace);
  });
}

// For a valid put. False if it is one for the lock.
Result<bool> put_from_stash(Session& session, const store::NewBlock& block, store::Pieces pieces,
                            std::uint64_t length, const PutOptions& options) {
  Result<bool> put = counted(session, Operation::kPut,
                             try_stash(session, block, pieces, length, options, Insistence::kFull));
  // Those who lose a race for a counter need not queue for the lock to hear that.
  if (put && !*put && block.predecessor &&
      !block.predecessor->may_have(session.segment, block.name))
    return store::name_has_changed(block.name.text);
  return put;
}

std::uint64_t length_of(store::Pieces pieces) {
  std::uint64_t length = 0;
  for (const auto piece : pieces) length += piece.size();
  return length;
}

bool suits_one_lock_hold(const store::NewBlock& block, std::uint64_t length,
                         const PutOptions& options) {
  return length <= store::kLargestCopyUnderLock && !options.owned && traits(block.level).memory;
}

// The pieces of a block that suits one hold.
class Joined {
 public:
  Joined(store::Pieces pieces, std::uint64_t length) : length_(length) {
    store::join_pieces(pieces, bytes_.data());
  }
  std::span<const std::byte> bytes() const { return std::span(bytes_).first(length_); }

 private:
  std::array<std::byte, store::kLargestCopyUnderLock> bytes_;
  std::uint64_t length_;
};

// In one hold of the lock. False if there is anything to wait for or to explain.
bool try_put_at_once(store::Locked& locked, const store::NewBlock& block,
                     std::span<const std::byte> bytes, const PutOptions& options) {
  if (store::lacking_row(locked, block)) return false;
  const std::uint64_t charge = alloc::charge_for(bytes.size());
  const bool fits = charge <= locked.segment.pool(traits(block.level).pool).ledger.free();
  const QuickRoom room = fits ? QuickRoom::kMade : evict_at_once(locked, block, charge);
  if (room != QuickRoom::kMade && (room == QuickRoom::kNotAtOnce || !traits(block.level).disk))
    return false;
  if (!store::try_latch(locked, block.name.hash)) return false;
  const store::NameSite site = store::locate_live(locked, block.name);
  if (!options.replace && (site.sealed | site.draft) != kNil) return false;
  if (!block.may_follow(locked.segment, site.sealed)) return false;
  return room == QuickRoom::kMade ? store::store_small(locked, block, site, bytes, options.type)
                                  : store::store_staged(locked, block, site, bytes, options.type);
}

// A signal that came late in a long put would otherwise be raised after the seal.
bool is_interrupted_late(const Session& session, std::uint64_t waits_before, std::uint64_t length) {
  return (session.slot.waits != waits_before || length > kLongestUnaskedCopy) &&
         segment::Deadline(session.wait_limit()).interrupted_now();
}

Status write_and_seal(Session& session, const store::NewBlock& block,
                      std::span<const std::byte> bytes, const PutOptions& options) {
  const std::uint64_t waits = session.slot.waits;
  NameClaim claim(session);
  PoolWriter in_pool(claim);
  {
    SessionLock lock(session);
    if (Status opened = claim.open(lock, block, options, bytes.size()); !opened) return opened;
    const Result<bool> reserved = in_pool.reserve(lock, bytes.size());
    if (!reserved) return reserved.status();
  }
  Status written = in_pool.has_room_for(bytes.size()) ? in_pool.append(bytes)
                                                      : write_block_to_disk(claim, bytes);
  if (!written) return written;
  if (is_interrupted_late(session, waits, bytes.size())) return segment::Deadline::interruption();
  return claim.seal(bytes.size());
}

[[gnu::noinline]] Status put_by_draft(Session& session, const store::NewBlock& block,
                                      std::span<const std::byte> bytes, const PutOptions& options) {
  return counted(session, Operation::kPut, write_and_seal(session, block, bytes, options));
}

[[gnu::noinline]] Status stream_pieces(Session& session, const store::NewBlock& block,
                                       store::Pieces pieces, std::uint64_t length,
                                       const PutOptions& options) {
  const std::uint64_t waits = session.slot.waits;
  const DraftPtr draft = Draft::make(session);
  {
    SessionLock lock(session);
    if (Status opened = draft->claim.open(lock, block, options, length); !opened) return opened;
    if (Status started = draft->start_stream(lock, length); !started) return started;
  }
  for (const auto piece : pieces) {
    if (Status written = draft->append(piece); !written) return written;
  }
  return is_interrupted_late(session, waits, length) ? segment::Deadline::interruption()
                                                     : draft->seal();
}

}  // namespace

[[gnu::hot, gnu::flatten, gnu::noinline]] Status put_block(Session& session,
                                                           const store::NewBlock& block,
                                                           std::span<const std::byte> bytes,
                                                           const PutOptions& options) {
  if (Status valid = validate_put(session, block, options); !valid) return valid;
  if (Result<bool> put = put_from_stash(session, block, {&bytes, 1}, bytes.size(), options);
      !put || *put)
    return put.status();
  if (suits_one_lock_hold(block, bytes.size(), options)) {
    touch_pages(bytes);
    SessionLock lock(session);
    if (Status status = lock.lock(); !status)
      return counted(session, Operation::kPut, std::move(status));
    if (try_put_at_once(lock, block, bytes, options)) return {};
  }
  return put_by_draft(session, block, bytes, options);
}

[[gnu::hot, gnu::flatten]] std::size_t put_in_one_turn(Session& session,
                                                       std::span<const store::NewBlock> blocks,
                                                       std::span<const NamedBytes> items,
                                                       const PutOptions& options) {
  std::size_t done = 0;
  const auto next_suits = [&] {
    return done < blocks.size() && validate_put(session, blocks[done], options) &&
           can_be_stashed(session, blocks[done], items[done].bytes.size(), options);
  };
  if (!next_suits()) return 0;
  (void)in_one_turn(session, traits(blocks.front().level).pool, [&](store::Turn& turn) {
    store::Attempt attempt = store::Attempt::kDone;
    do {
      const std::span<const std::byte>& bytes = items[done].bytes;
      attempt = turn.put(blocks[done], {&bytes, 1}, bytes.size(), options.type, options.replace);
      done += attempt == store::Attempt::kDone ? 1 : 0;
    } while (attempt == store::Attempt::kDone && next_suits());
    return attempt;
  });
  return done;
}

Status put_pieces(Session& session, const store::NewBlock& block, store::Pieces pieces,
                  const PutOptions& options) {
  if (pieces.size() == 1) return put_block(session, block, pieces.front(), options);
  const std::uint64_t length = length_of(pieces);
  if (suits_one_lock_hold(block, length, options))
    return put_block(session, block, Joined(pieces, length).bytes(), options);
  if (Status valid = validate_put(session, block, options); !valid) return valid;
  if (Result<bool> put = put_from_stash(session, block, pieces, length, options); !put || *put)
    return put.status();
  return counted(session, Operation::kPut, stream_pieces(session, block, pieces, length, options));
}

Status put_pieces(const Client& client, std::string_view name, store::Pieces pieces,
                  const PutOptions& options) {
  const auto session = Access::attachment_of(client).session();
  if (!session) return session.status();
  return put_pieces(**session, new_block(**session, name, options), pieces, options);
}

bool put_without_waiting(const Client& client, std::string_view name, store::Pieces pieces,
                         const PutOptions& options) {
  Session* session = Access::attachment_of(client).session_if_ready();
  if (session == nullptr) return false;
  const std::uint64_t length = length_of(pieces);
  const store::NewBlock block = new_block(*session, name, options);
  if (!validate_put(*session, block, options)) return false;
  const Result<bool> put = try_stash(*session, block, pieces, length, options, Insistence::kNone);
  if (put && *put) return true;
  if (!put || !suits_one_lock_hold(block, length, options)) return false;
  const Joined joined(pieces, length);
  SessionLock lock(*session, Insistence::kNone);
  return lock.lock() && try_put_at_once(lock, block, joined.bytes(), options);
}

}  // namespace detail

[[gnu::hot, gnu::flatten]] Status Client::put(std::string_view name,
                                              std::span<const std::byte> bytes,
                                              const PutOptions& options) const {
  const auto session = attachment_->session();
  if (!session) return session.status();
  const store::NewBlock block = detail::new_block(**session, name, options);
  store::prefetch_bucket((*session)->segment, block.name);
  return detail::put_block(**session, block, bytes, options);
}

}  // namespace spillway
