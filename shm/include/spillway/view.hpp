#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "spillway/export.hpp"
#include "spillway/options.hpp"

namespace spillway {

namespace detail {
class Session;
struct Access;

// One pin, or one private buffer. Keeps its client's attachment alive.
class SPILLWAY_API Pin {
 public:
  enum class Kind : std::uint8_t { kView, kHold, kPrivate };

  Pin() = default;
  Pin(Session* session, std::uint32_t entry, Kind kind)
      : owner_(session), entry_(entry), kind_(kind) {}
  explicit Pin(void* private_buffer) : owner_(private_buffer), kind_(Kind::kPrivate) {}
  Pin(Pin&& other) noexcept
      : owner_(std::exchange(other.owner_, nullptr)), entry_(other.entry_), kind_(other.kind_) {}
  Pin& operator=(Pin other) noexcept {  // What we held leaves with `other`.
    std::swap(owner_, other.owner_);
    std::swap(entry_, other.entry_);
    std::swap(kind_, other.kind_);
    return *this;
  }
  ~Pin() {
    if (owner_ != nullptr) release();
  }

  bool held() const { return owner_ != nullptr; }
  std::uint32_t entry() const { return entry_; }
  Kind kind() const { return kind_; }

 private:
  friend struct Access;
  void release() noexcept;

  void* owner_ = nullptr;
  std::uint32_t entry_ = 0;
  Kind kind_ = Kind::kView;
};
}  // namespace detail

// A sealed block, read in place. While the view lives the block is neither evicted nor moved, and
// the bytes stay valid, even if the block is removed, the client dropped or the store stopped.
// After fork() the child has a view of its own, until it drops it, execs or dies. If the store has
// no worker slot left for that child, it reads a private copy.
class [[nodiscard]] View {
 public:
  View() = default;

  // Aligned to 64 bytes and mapped read-only: a write faults.
  std::span<const std::byte> bytes() const { return pin_.held() ? bytes_ : decltype(bytes_){}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(bytes().data()), size()}; }
  std::size_t size() const { return bytes().size(); }
  TypeTag type() const { return type_; }
  // False if the block is on disk and this is a private copy of it.
  bool in_shared_memory() const { return pin_.held() && pin_.kind() == detail::Pin::Kind::kView; }

 private:
  friend struct detail::Access;
  View(detail::Pin pin, std::span<const std::byte> bytes, TypeTag type)
      : pin_(std::move(pin)), bytes_(bytes), type_(type) {}

  detail::Pin pin_;
  std::span<const std::byte> bytes_;
  TypeTag type_ = kRawBytes;
};

// Forbids a block's eviction while it lives, but lets compaction move it.
class [[nodiscard]] Hold {
 public:
  Hold() = default;

 private:
  friend struct detail::Access;
  explicit Hold(detail::Pin pin) : pin_(std::move(pin)) {}

  detail::Pin pin_;
};

}  // namespace spillway
