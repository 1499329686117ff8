#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "spillway/export.hpp"
#include "spillway/status.hpp"
#include "spillway/view.hpp"

// These handles are for one thread at a time. Each reserves its block's name, and the block stays
// invisible until it is sealed. If the handle is destroyed first, or its process dies, the name
// and the memory are given back. A call that fails leaves its handle as it was, so it may be
// tried again, unless bytes were on their way to disk or being moved. A seal that may not replace
// fails with kAlreadyExists if another writer has replaced the name meanwhile.
namespace spillway {

namespace detail {
class Draft;
struct SPILLWAY_API DraftDeleter {
  void operator()(Draft* draft) const noexcept;
};
using DraftPtr = std::unique_ptr<Draft, DraftDeleter>;
}  // namespace detail

// A block of known size, written in place.
class SPILLWAY_API Writer {
 public:
  // Aligned to 64 bytes and not zeroed. Empty once sealed, and in a forked child. Do not read into
  // it with io_uring and O_DIRECT together: such a read can land after this process is killed.
  std::span<std::byte> bytes() const;
  // False if the pool had no room: this is then a private buffer, which seal writes to disk.
  bool in_shared_memory() const;
  // Keeps only the first `size` bytes; sealing returns the rest to the pool.
  Status shrink(std::uint64_t size);

  Status seal();
  // Seals and pins in one step, so that the block cannot be evicted in between.
  Result<View> seal_to_view();

 private:
  friend struct detail::Access;
  explicit Writer(detail::DraftPtr draft) : draft_(std::move(draft)) {}

  detail::DraftPtr draft_;
};

// A block of unknown size: Spark's unrolling. It reserves storage memory as it grows, and when
// that fails continues to disk in bounded memory, if its level has disk.
class SPILLWAY_API StreamWriter {
 public:
  // Appends all of `bytes` or, with kNoMemory, none: the level has no disk and the pool no room.
  // written() then hands back what came before. After a disk error the writer is spent.
  Status write(std::span<const std::byte> bytes);
  Status write(std::string_view text) { return write(std::as_bytes(std::span(text))); }

  std::uint64_t size() const;
  // False once the block has gone on to disk.
  bool in_shared_memory() const;
  // All that was written, while in_shared_memory(). Valid until the next write or seal.
  std::span<const std::byte> written() const;

  Status seal();
  Result<View> seal_to_view();

 private:
  friend struct detail::Access;
  explicit StreamWriter(detail::DraftPtr draft) : draft_(std::move(draft)) {}

  detail::DraftPtr draft_;
};

// The right to write one block, won in Client::get_or_compute(). A call that succeeds spends it.
// `type`, if given, overrides the one in the call's options.
class SPILLWAY_API Claim {
 public:
  Result<Writer> create(std::uint64_t size, std::optional<TypeTag> type = {});
  Result<StreamWriter> create_stream(std::optional<TypeTag> type = {});

 private:
  friend struct detail::Access;
  explicit Claim(detail::DraftPtr draft) : draft_(std::move(draft)) {}

  detail::DraftPtr draft_;
};

}  // namespace spillway
