#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "shm/client/pinning.hpp"
#include "spillway/writer.hpp"

namespace spillway::detail {

// An unsealed block, behind every way of writing one. Destroying it aborts it.
class Draft {
 public:
  // It borrows the session, which must outlive it.
  explicit Draft(Session& session) : session_(session) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (id_ != kNil) abort();
  }
  // One that keeps the session alive, for a handle.
  static DraftPtr make(Session& session) {
    DraftPtr draft(new Draft(session));
    draft->kept_ = share(session);
    return draft;
  }
  Session& session() const { return session_; }

  // First, the name. Returns locked on success.
  Status open(SessionLock& locked, std::string_view name, const PutOptions& options);
  void set_type(TypeTag type) { type_ = type; }

  // Then one of these. They unlock.
  Status start_in_place(SessionLock& locked, std::uint64_t size);
  Status start_stream(SessionLock& locked, std::optional<std::uint64_t> expected_size);
  Status write_whole(SessionLock& locked, std::span<const std::byte> source);

  Status usable() const;
  Status append(std::span<const std::byte> source);
  Status shrink(std::uint64_t size);
  std::uint64_t size() const { return size_; }
  // Empty once sealed, and once a stream has gone to disk.
  std::span<std::byte> bytes() const {
    return data_ == nullptr ? std::span<std::byte>() : std::span(data_, size_);
  }
  bool in_shared_memory() const { return where_ == Where::kPool; }

  Status seal();
  Result<View> seal_to_view();

 private:
  enum class Where : std::uint8_t {
    kPool,
    kPrivate,  // In `buffer_`, all of it.
    kDisk,     // Whole frames are on disk, and the rest is in `tail_`.
    kWritten,  // All on disk.
  };

  // False if the pool has no room and the level has disk; kNoMemory if it has not.
  Result<bool> reserve(SessionLock& locked, std::uint64_t capacity);
  Status refuse(SessionLock& locked, std::uint64_t size, const std::string& reason) const;
  Status grow_or_go_to_disk(std::uint64_t size);
  Status append_to_disk(std::span<const std::byte> source);
  Status write_all_to_disk(std::span<const std::byte> source);
  Status finish_disk_copy();
  void abort();

  SessionRef kept_;  // First, so that it outlives the pin below.
  Session& session_;
  Id id_ = kNil;
  Level level_ = Level::kNone;
  TypeTag type_ = kRawBytes;
  bool owned_ = false;
  Where where_ = Where::kPool;
  std::byte* data_ = nullptr;
  std::uint64_t size_ = 0;
  std::uint64_t capacity_ = 0;
  std::unique_ptr<PrivateBuffer> buffer_;
  std::vector<std::byte> tail_;
  bool partly_written_ = false;
  Pin replaced_;  // Keeps us from dropping the block that we are to replace.
};

}  // namespace spillway::detail
