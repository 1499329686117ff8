#pragma once

#include <cstddef>
#include <span>

#include "spillway/export.hpp"
#include "spillway/view.hpp"

namespace spillway::detail {

// Sole access to the store's user memory, until destroyed. Use it through user_memory.hpp.
class SPILLWAY_API UserMemoryLock {
 public:
  UserMemoryLock(UserMemoryLock&& other) noexcept
      : session_(std::exchange(other.session_, nullptr)) {}
  UserMemoryLock& operator=(UserMemoryLock&&) = delete;
  ~UserMemoryLock();

  std::span<std::byte> bytes() const;
  // False in a new store and after a reset, until someone has laid the bytes out and says so.
  bool formatted() const;
  void mark_formatted();
  // Promises to change nothing from here on, so that this process's death damages nothing.
  void mark_read_only();

 private:
  friend struct Access;
  explicit UserMemoryLock(Session* session) : session_(session) {}

  Session* session_;
};

}  // namespace spillway::detail
