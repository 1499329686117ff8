#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "spillway/export.hpp"
#include "spillway/options.hpp"
#include "spillway/reader.hpp"
#include "spillway/report.hpp"
#include "spillway/revision.hpp"
#include "spillway/status.hpp"
#include "spillway/task.hpp"
#include "spillway/user_memory_lock.hpp"
#include "spillway/view.hpp"
#include "spillway/writer.hpp"

namespace spillway {

namespace detail {
class Attachment;
}

// For Client::put_many().
struct NamedBytes {
  std::string_view name;
  std::span<const std::byte> bytes;
};

// One worker's attachment to a store. Thread-safe. Copies share the attachment, which lasts until
// the last copy and the last handle made from one are gone. After fork() the child attaches afresh
// on first use. The views that it inherited are its own, and other handles stay the parent's.
//
// Any call can fail with kInvalidArgument for a bad name, kNoStore once the store is stopped,
// kTimedOut or kInterrupted. A failed call charges nothing, though its evictions stand.
class SPILLWAY_API Client {
 public:
  // Fails with kNoStore, kPermissionDenied, kIncompatible, or kNoSpace if every slot is taken.
  static Result<Client> attach(AttachOptions options = {});
  static Result<Client> attach(std::string_view store) {
    return attach(AttachOptions{.store = std::string(store)});
  }

  // Reserves `size` writable bytes of storage memory. May evict unpinned blocks and wait for their
  // spill; never takes memory that execution holds. Fails with kAlreadyExists, with kNoMemory if
  // the pool has no room and the level no disk, and with kNoSpace or kIo if a spill fails.
  Result<Writer> create(std::string_view name, std::uint64_t size,
                        const PutOptions& options = {}) const;
  // A writer that grows. `expected_size`, if given, replaces the usual first reservation.
  Result<StreamWriter> create_stream(std::string_view name, const PutOptions& options = {},
                                     std::optional<std::uint64_t> expected_size = {}) const;
  // Creates, copies and seals, in bounded memory whatever the size.
  Status put(std::string_view name, std::span<const std::byte> bytes,
             const PutOptions& options = {}) const;
  Status put(std::string_view name, std::string_view text, const PutOptions& options = {}) const {
    return put(name, std::as_bytes(std::span(text)), options);
  }

  // For a resident block this takes no lock and makes no system call. A block on disk is promoted
  // if room can be made, and otherwise read into a private buffer. Fails with kNotFound, or with
  // kCorrupt if the disk copy is damaged, after which the name misses.
  Result<View> get(std::string_view name, const GetOptions& options = {}) const;
  // A get that pins the block without reading it or fixing its address.
  Result<Hold> hold(std::string_view name, const GetOptions& options = {}) const;
  Result<StreamReader> open_stream(std::string_view name, Timeout wait = Timeout::zero()) const;

  // A get for replace(). A miss is no failure, but a revision that does not exist.
  Result<Current> get_for_update(std::string_view name) const;
  // Puts, or fails with kChanged unless the name is still as it was in this store. The block keeps
  // its predecessor's level, group and time of expiry, unless the options give others. Nothing is
  // held between the two calls, and this one is quickest once the view is dropped.
  Status replace(const Revision& revision, std::span<const std::byte> bytes,
                 const PutOptions& options = {}) const;
  Status replace(const Revision& revision, std::string_view text,
                 const PutOptions& options = {}) const {
    return replace(revision, std::as_bytes(std::span(text)), options);
  }

  // As the single calls in this order would, with a result for each name, but faster. A batch is
  // not atomic. Once a call is interrupted or times out on the store, the rest fail in the same
  // way.
  std::vector<Status> put_many(std::span<const NamedBytes> blocks,
                               const PutOptions& options = {}) const;
  // Reads all its spilled blocks at once. `options.wait` is for all the names together.
  std::vector<Result<View>> get_many(std::span<const std::string> names,
                                     const GetOptions& options = {}) const;
  std::vector<Status> remove_many(std::span<const std::string> names) const;

  // Gets the block or, in exactly one of the callers that miss, runs `compute`, which writes it
  // and returns its seal_to_view(). The others wait for as long as that caller lives, or for
  // `wait` at most; if it fails, throws or dies, one of them takes over.
  using Compute = std::function<Result<View>(Claim)>;
  Result<View> get_or_compute(std::string_view name, const Compute& compute,
                              const PutOptions& options = {}, Timeout wait = kForever) const;

  // Starts to promote these blocks in one batch, as many as there is room for, and returns how
  // many it started. Names that are unknown or resident are passed over.
  Result<std::size_t> prefetch(std::span<const std::string> names) const;

  // Frees the name now, and the bytes with the last pin. Fails with kNotFound.
  Status remove(std::string_view name) const;
  // Removes the group's sealed blocks and its expected count; returns how many blocks.
  Result<std::size_t> remove_group(std::string_view group) const;
  // Removes the sealed blocks whose names start with these bytes; returns how many. It looks at
  // every name, and is not atomic. An empty prefix is kInvalidArgument.
  Result<std::size_t> remove_prefix(std::string_view prefix) const;
  // Declares how many blocks the group will have, for "fraction cached". 0 withdraws that.
  Status expect_blocks(std::string_view group, std::uint64_t count) const;
  // Has the store remove the group after `duration`, unless some client calls this again first. The
  // lease outlasts remove_group(). Take it before the first put, and nothing of the group persists.
  Status lease_group(std::string_view group, Timeout duration) const;

  // Returns once all earlier puts and removes, by any client, would survive a power cut. Fails with
  // kInvalidArgument in a scratch store, and with kNoSpace or kIo. Progress runs from 0 to 1.
  Status flush(const std::function<void(double)>& on_progress = {}) const;

  // Makes this client one more owner of a block that was put as owned. Unlike a hold, ownership
  // lets the block spill. It is not counted: one disown() ends it, and the last removes the block.
  Status own(std::string_view name) const;
  Status disown(std::string_view name) const;

  // These take no lock and leave recency alone.
  bool contains(std::string_view name) const;
  Result<BlockInfo> info(std::string_view name) const;
  // Sealed blocks by name: all of them or one group's, as far as their names start with `prefix`.
  Result<std::vector<BlockInfo>> list(std::optional<std::string_view> group = {},
                                      std::string_view prefix = {}) const;
  Result<StoreReport> report() const;
  // As in StoreReport.
  std::string store() const;
  std::string store_id() const;

  Result<Task> start_task() const;

 private:
  friend struct detail::Access;
  friend class UserMemory;
  explicit Client(std::shared_ptr<detail::Attachment> attachment)
      : attachment_(std::move(attachment)) {}

  // Backs user memory on first use. Fails with kNoMemory if the store has none, and with
  // kOwnerDied if a holder died, from then until someone passes `reset`, which unformats it.
  Result<detail::UserMemoryLock> lock_user_memory(bool reset) const;

  std::shared_ptr<detail::Attachment> attachment_;
};

}  // namespace spillway
