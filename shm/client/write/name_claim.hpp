#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "shm/client/read/pinning.hpp"
#include "shm/store/blocks/blocks.hpp"

namespace spillway::detail {

// What a put with these options makes of a name. It checks nothing.
inline store::NewBlock new_block(const Session& session, std::string_view name,
                                 const PutOptions& options) {
  return {store::Name(name), options.group.empty() ? store::implied_group(name) : options.group,
          options.level.value_or(session.default_pool() == Pool::kOnHeap ? Level::kMemoryAndDiskSer
                                                                         : Level::kOffHeap),
          options.ttl.value_or(kForever)};
}
// Fails with kInvalidArgument, or kIo if the store is read-only. Warns of replicas.
Status validate_put(Session& session, const store::NewBlock& block, const PutOptions& options);
// Fails with kAlreadyExists, or gives the name's site. It may unlock.
Status require_unused(SessionLock& lock, const store::Name& name, store::NameSite& site);

// The right to write one block: its name, reserved until it is sealed. Destroying it gives back
// the name, and whatever memory and disk the writers have taken for it.
class NameClaim {
 public:
  // It borrows the session, which must outlive it.
  explicit NameClaim(Session& owner) : session(owner) {}
  NameClaim(const NameClaim&) = delete;
  NameClaim& operator=(const NameClaim&) = delete;
  ~NameClaim() {
    if (id_ != kNil) abort();
  }

  // Takes the lock, and has it on success. If room for `size` bytes is at hand it takes that too,
  // which saves a transaction.
  Status open(SessionLock& lock, std::string_view name, const PutOptions& options,
              std::uint64_t size = 0) {
    return open(lock, new_block(session, name, options), options, size);
  }
  Status open(SessionLock& lock, const store::NewBlock& block, const PutOptions& options,
              std::uint64_t size);
  // From here on its seal loses to another's.
  void forgo_replacing() { replace_ = false; }
  Status usable() const;
  Id id() const { return id_; }
  Level level() const { return level_; }
  // Fails if the put asked for shared memory only.
  Status allow_private_memory(std::uint64_t size) const;

  // The block's bytes are in the pool or on disk. A failure leaves the claim as it was.
  Status seal(std::uint64_t size);
  Result<View> seal_to_view(std::uint64_t size);
  // Never waits.
  [[gnu::noinline]] void abort();

  Session& session;
  TypeTag type = kRawBytes;
  bool has_been_to_disk = false;

 private:
  Status keep_replaced(const store::Locked& locked, Id old);

  Id id_ = kNil;
  Level level_ = Level::kNone;
  Timeout ttl_ = kForever;
  std::uint64_t expires_at_ = 0;
  std::optional<store::Predecessor> predecessor_;
  bool owned_ = false;
  bool replace_ = false;
  bool shared_only_ = false;
  Pin replaced_;  // Keeps us from dropping the block that we are to replace.
};

}  // namespace spillway::detail
