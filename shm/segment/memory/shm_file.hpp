#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "shm/segment/layout/preamble.hpp"
#include "shm/segment/memory/store_name.hpp"
#include "spillway/status.hpp"

namespace spillway::segment {

// A lock on one byte of the segment that lasts exactly as long as this object and this process.
// It is an OFD lock whose only reference is a mapping that fork does not copy, so the kernel drops
// it on any death, in any pid namespace, whatever children live on.
class ByteLock {
 public:
  ByteLock(ByteLock&& other) noexcept;
  ByteLock& operator=(ByteLock&& other) noexcept;
  ~ByteLock();

  // Hands it to the child of the fork that is under way: call the first before the fork, the second
  // in the child, and destroy it in the parent.
  void pass_to_child();
  void inherit();

 private:
  friend class ShmFile;
  explicit ByteLock(void* page);

  void* page_;
  std::uint32_t fork_depth_;
};

// A store's POSIX shared-memory object, of any layout version.
class ShmFile {
 public:
  // Both refuse an object that is not the named user's, or that anyone may use.
  static Result<ShmFile> open(const StoreName& name);
  static Result<ShmFile> open_or_create(const StoreName& name);

  const StoreName& name() const { return name_; }
  int fd() const { return fd_; }
  std::uint64_t size() const;
  std::uint64_t backed_bytes() const;
  // False once it has been removed; the name may then be another store's.
  bool linked() const;
  // Call it only with the lock on byte 0, which keeps the name from being reused meanwhile.
  Status unlink() const;

  // An empty object that has no name yet, and so goes with this process.
  Result<ShmFile> create_successor() const;
  // Puts a successor in its forerunner's place, in one step. The caller has the forerunner's lock
  // on byte 0.
  Status take_name() const;
  // Removes one whose process was killed as it took the name. This needs the same lock.
  void drop_successor() const;

  // Nothing if someone else has it. Fails with kNoStore if the object has been removed.
  Result<std::optional<ByteLock>> try_lock(std::uint32_t byte) const;
  // The same, but for a store that goes on though its object has been deleted.
  Result<std::optional<ByteLock>> try_lock_even_if_deleted(std::uint32_t byte) const;
  bool is_locked(std::uint32_t byte) const;

 private:
  static Result<ShmFile> open(const StoreName& name, bool create);
  Result<std::optional<ByteLock>> try_lock_through(int own_fd, std::uint32_t byte) const;
  ShmFile(StoreName name, int fd, std::shared_ptr<void> object)
      : name_(std::move(name)), fd_(fd), object_(std::move(object)) {}

  StoreName name_;
  int fd_;
  std::shared_ptr<void> object_;
};

Status store_stopped(const StoreName& name);

// A copy, zero where the file is short.
std::unique_ptr<Preamble> read_preamble(const ShmFile& file);

}  // namespace spillway::segment
