#pragma once

#include <optional>
#include <variant>

#include "shm/client/write/disk_writer.hpp"
#include "shm/client/write/pool_writer.hpp"
#include "shm/client/write/private_writer.hpp"
#include "spillway/writer.hpp"

namespace spillway::detail {

// What a public handle holds: a claim, and the writer that it has come to. A writer is exchanged
// only for one that is ready, so a step that fails leaves the handle as it was.
class Draft {
  SessionRef session_;  // First, so that it outlives the claim.

 public:
  static DraftPtr make(Session& session) { return DraftPtr(new Draft(session)); }

  // For an open claim. They unlock.
  Status start_in_place(SessionLock& lock, std::uint64_t size);
  Status start_stream(SessionLock& lock, std::optional<std::uint64_t> expected_size);

  Status append(std::span<const std::byte> source);
  Status shrink(std::uint64_t smaller);
  std::uint64_t size() const;
  // Empty once sealed, and once a stream has gone to disk.
  std::span<std::byte> bytes() const;
  bool in_shared_memory() const { return std::holds_alternative<PoolWriter>(writer_); }

  Status seal();
  Result<View> seal_to_view();

  NameClaim claim;

 private:
  explicit Draft(Session& session) : session_(share(session)), claim(session) {}
  Status grow_or_go_to_disk(PoolWriter& in_pool, std::uint64_t size);

  std::variant<PoolWriter, PrivateWriter, DiskWriter> writer_{PoolWriter(claim)};
};

}  // namespace spillway::detail
