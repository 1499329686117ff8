#pragma once

#include <cstdint>
#include <map>
#include <memory_resource>
#include <span>
#include <unordered_map>
#include <vector>

#include "iouring/device/device.hpp"
#include "iouring/files/directories.hpp"
#include "iouring/files/open_files.hpp"
#include "iouring/files/reclaimer.hpp"
#include "iouring/format/location.hpp"
#include "iouring/request.hpp"

namespace spillway::iouring {

// The books of the store's files: which of their pages are alive, what they are charged, and which
// are thin or lost. Offsets in a pack are never reused, so a late hole cannot hit a new record.
class SpillFiles {
 public:
  using Access = OpenFiles::Access;

  SpillFiles(Directories& directories, OpenFiles& open, Reclaimer& reclaimer, Warn warn)
      : directories_(directories), open_(open), reclaimer_(reclaimer), warn_(std::move(warn)) {}

  // Keeps `live` and gives back all else that is on disk.
  void adopt(std::span<const Location> live, std::span<const Directories::Found> on_disk);

  // An id whose name hashes to that directory.
  Result<std::uint32_t> next_id_in(std::size_t directory);
  // The caller follows with add_copy(), or with remove_if_empty().
  void add_file(std::uint32_t file, os::Descriptor fd, std::uint64_t size);
  void remove_if_empty(std::uint32_t file);
  bool has(std::uint32_t file) const;

  // As in OpenFiles. A lost file is not lent for a write.
  Awaited<int> borrow(std::uint32_t file, Access access);
  void give_back(std::uint32_t file, Access access) { open_.give_back(file, access); }
  void open_soon(std::uint32_t file) { open_.open_soon(file, Access::kRead); }

  struct Length {
    std::uint64_t written = 0;  // A file that is shorter has been cut.
    std::uint64_t sized = 0;    // No write reaches further.
    bool growing = false;
  };
  Length& length_of(std::uint32_t file) { return files_.at(file).length; }
  std::vector<std::uint32_t> ids() const;

  // A copy in a pack is charged here; a file of its own is charged frame by frame.
  void add_copy(const Location& location);
  void charge_frame(std::uint32_t file, std::uint64_t frame, std::uint64_t bytes);
  void charge_like(std::uint32_t file, std::uint32_t original);
  std::uint64_t charge_of(std::uint32_t file) const { return files_.at(file).charged; }
  // While a copy is pinned, its release waits.
  void pin(const Location& location);
  void unpin(const Location& location);
  void release(const Location& location);

  // Credits the space that the reclaimer has given back.
  void collect_reclaimed();
  std::uint64_t used_bytes() const { return used_; }
  std::uint64_t bytes_ever_charged() const { return ever_charged_; }

  // These are as in SpillStore.
  std::uint64_t copy_bytes() const { return copy_bytes_; }
  std::uint64_t size_of(const Location& location) const;
  bool is_lost(std::uint32_t file) const;
  void note_lost(std::uint32_t file);
  std::uint64_t lost_files() const { return lost_files_; }
  // Whether any wanted copy may be in a directory that is away.
  bool misses_any() const { return unseen_files_ > 0; }
  bool has_thin_packs() const;
  std::vector<ThinPack> take_thin_packs(std::uint64_t most_bytes);
  bool was_taken_as_thin(std::uint32_t file) const;
  void reconsider_packs();

 private:
  // Of packs: the bytes of their live records, and the space that those keep.
  struct Density {
    std::uint64_t live = 0;
    std::uint64_t kept = 0;
  };
  struct File {
    std::uint64_t copies = 0;
    std::uint64_t charged = 0;
    Length length;
    Density density;
    bool removing = false;  // Stays listed until it is gone, which keeps its id taken.
    bool lost = false;
    bool unseen = false;
    bool takes_no_holes = false;
    bool taken_as_thin = false;
    bool passed_over = false;                       // Handed out as thin, and unchanged since.
    std::vector<std::uint8_t> copies_on_page;       // Packs only.
    std::map<std::uint64_t, std::uint64_t> frames;  // Own files only: what each was charged.
  };
  struct Pin {
    std::uint64_t count = 0;
    bool released = false;
  };
  using CopyKey = std::pair<std::uint32_t, std::uint64_t>;

  void charge(File& file, std::uint64_t bytes);
  void credit(File& file, std::uint64_t bytes);
  // The changes wrap to subtract.
  void change_density(File& pack, std::uint64_t live, std::uint64_t kept);
  void pass_over(File& pack);
  void note_absent(std::span<const Directories::Found> on_disk);
  void punch_gaps(std::uint32_t id, const File& pack);
  bool drop_pages(File& pack, const Location& location);
  void remove(std::uint32_t id, File& file);

  Directories& directories_;
  OpenFiles& open_;
  Reclaimer& reclaimer_;
  const Warn warn_;
  std::unordered_map<std::uint32_t, File> files_;
  std::pmr::unsynchronized_pool_resource pin_memory_;  // There is a pin for every read.
  std::pmr::map<CopyKey, Pin> pins_{&pin_memory_};
  Density density_;  // Of the packs that are not passed over.
  std::uint32_t last_id_ = 0;
  std::uint64_t used_ = 0;
  std::uint64_t copy_bytes_ = 0;
  std::uint64_t ever_charged_ = 0;
  std::uint64_t lost_files_ = 0;
  std::uint64_t unseen_files_ = 0;
  bool warned_ = false;
};

}  // namespace spillway::iouring
