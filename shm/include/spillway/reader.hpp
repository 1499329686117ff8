#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "spillway/export.hpp"
#include "spillway/options.hpp"
#include "spillway/status.hpp"

namespace spillway {

namespace detail {
struct Access;
}

// Copies a block of any size out piece by piece, from memory or from disk, with at most 1 MiB of
// private memory. It never promotes. It has a hold on the block, so it reads on after a remove.
// For one thread at a time.
class SPILLWAY_API StreamReader {
 public:
  StreamReader(StreamReader&& other) noexcept;
  StreamReader& operator=(StreamReader&& other) noexcept;
  ~StreamReader();

  // Fills `into` and returns the count, which is short only at the end of the block.
  // Fails with kCorrupt rather than return a wrong byte.
  Result<std::size_t> read(std::span<std::byte> into);
  // Fails with kInvalidArgument past size().
  Status seek(std::uint64_t position);

  std::uint64_t position() const;
  std::uint64_t size() const;
  TypeTag type() const;

 private:
  friend struct detail::Access;
  struct State;
  explicit StreamReader(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace spillway
