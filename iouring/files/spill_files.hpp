#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory_resource>
#include <span>
#include <unordered_map>
#include <vector>

#include "iouring/files/directories.hpp"
#include "iouring/files/reclaimer.hpp"
#include "iouring/format/location.hpp"
#include "shm/os/descriptor.hpp"

namespace spillway::iouring {

using Warn = std::function<void(std::string_view)>;

// The store's files: which of their pages are alive, what they are charged, and a bounded set of
// open descriptors. Offsets in a pack are never reused, so a late hole cannot hit a new record.
class SpillFiles {
 public:
  SpillFiles(const Directories& directories, Reclaimer& reclaimer, bool direct, Warn warn)
      : directories_(directories), reclaimer_(reclaimer), direct_(direct), warn_(std::move(warn)) {}

  // Keeps `live` and gives back all else that is on disk.
  void adopt(std::span<const Location> live, std::span<const Directories::Found> on_disk);

  // The caller follows with add_copy().
  Result<std::uint32_t> create(std::size_t directory);
  bool has(std::uint32_t file) const;

  // Lends a descriptor until give_back(). Fails with kCorrupt if the file has been deleted.
  Result<int> borrow(std::uint32_t file);
  void give_back(std::uint32_t file);
  // Makes a borrowed file, sparsely, at least `end` long and then `ahead` more.
  void extend(std::uint32_t file, std::uint64_t end, std::uint64_t ahead);

  // A copy in a pack is charged here; a file of its own is charged frame by frame.
  void add_copy(const Location& location);
  void charge_frame(std::uint32_t file, std::uint64_t frame, std::uint64_t bytes);
  // While a copy is pinned, its release waits.
  void pin(const Location& location);
  void unpin(const Location& location);
  void release(const Location& location);

  // Credits the space that the reclaimer has given back.
  void collect_reclaimed();
  std::uint64_t used_bytes() const { return used_; }

 private:
  struct File {
    std::uint64_t copies = 0;
    std::uint64_t charged = 0;
    std::uint64_t size = 0;
    bool removing = false;  // Stays listed until it is gone, which keeps its id taken.
    std::vector<std::uint8_t> copies_on_page;       // Packs only.
    std::map<std::uint64_t, std::uint64_t> frames;  // Own files only: what each was charged.
  };
  struct OpenFile {
    os::Descriptor fd;
    std::uint32_t borrowers = 0;
    std::uint64_t last_use = 0;
  };
  struct Pin {
    std::uint64_t count = 0;
    bool released = false;
  };
  using CopyKey = std::pair<std::uint32_t, std::uint64_t>;

  int open_flags() const;
  std::uint32_t next_id_in(std::size_t directory);
  void keep_open(std::uint32_t file, os::Descriptor fd);
  void charge(File& file, std::uint64_t bytes);
  void credit(File& file, std::uint64_t bytes);
  void punch_gaps(std::uint32_t id, const File& pack);
  bool drop_pages(File& pack, const Location& location);
  void remove(std::uint32_t id, File& file);

  const Directories& directories_;
  Reclaimer& reclaimer_;
  const bool direct_;
  const Warn warn_;
  std::unordered_map<std::uint32_t, File> files_;
  std::unordered_map<std::uint32_t, OpenFile> open_;
  std::pmr::unsynchronized_pool_resource pin_memory_;  // There is a pin for every read.
  std::pmr::map<CopyKey, Pin> pins_{&pin_memory_};
  std::uint32_t last_id_ = 0;
  std::uint64_t uses_ = 0;
  std::uint64_t used_ = 0;
  bool warned_ = false;
};

}  // namespace spillway::iouring
