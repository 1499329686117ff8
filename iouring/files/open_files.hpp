#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "iouring/files/directories.hpp"
#include "iouring/files/errands.hpp"

namespace spillway::iouring {

// Nothing while it is on its way. A later poll of the store has the answer.
template <typename T>
using Awaited = std::optional<Result<T>>;

// A bounded set of open spill files, which a thread opens and closes.
class OpenFiles {
 public:
  // Reads have descriptors of their own, which a read-only volume allows.
  enum class Access : std::uint8_t { kRead, kWrite };

  OpenFiles(Directories& directories, Errands& lookups, bool direct);

  int flags_for(Access access) const;

  // Lends a descriptor until give_back(). Fails with kCorrupt if the file has been deleted.
  Awaited<int> borrow(std::uint32_t file, Access access);
  void give_back(std::uint32_t file, Access access);
  // For a borrow() to come.
  void open_soon(std::uint32_t file, Access access);
  // Calls `create` now, or in a later poll if the thread is behind with its closes.
  void when_there_is_room(std::function<void()> create);
  void keep_created(std::uint32_t file, os::Descriptor fd);
  // As soon as it is not borrowed.
  void close(std::uint32_t file);

 private:
  using Key = std::pair<std::uint32_t, Access>;
  struct Entry {
    Awaited<os::Descriptor> fd;
    std::uint32_t borrowers = 0;
    std::uint64_t last_use = 0;
    bool unwanted = false;

    bool is_idle() const { return fd.has_value() && borrowers == 0; }
  };
  using Entries = std::map<Key, Entry>;

  bool make_room();
  void close_if_unwanted(Entries::iterator entry);

  Directories& directories_;
  Errands& lookups_;
  const bool direct_;
  const std::size_t capacity_;
  Entries entries_;
  std::uint64_t uses_ = 0;
  std::size_t closing_ = 0;
};

}  // namespace spillway::iouring
