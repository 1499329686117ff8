#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "iouring/files/directories.hpp"
#include "iouring/format/location.hpp"
#include "iouring/request.hpp"

namespace spillway::iouring {

// Pages of a file that no live record touches any more, or the whole file.
struct DeadSpace {
  std::uint32_t file = 0;
  bool whole = false;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t charged = 0;
  bool urgent = false;  // Repacking cannot be left to free it.
};

// The metadata of the store's files: which of their pages are alive, what they are charged, and
// which are thin or lost. Offsets in a pack are never reused, so a late hole cannot hit a new
// record. It is thread-safe, and asks no file system.
class SpillFiles {
 public:
  // Before another thread calls it. Keeps `live`; all else that is on disk is dead.
  void adopt(std::span<const Location> live, std::span<const Directories::Found> on_disk,
             Directories& directories);

  // An id whose name hashes to that directory.
  Result<std::uint32_t> next_id_in(const Directories& directories, std::size_t directory);
  // A file that is held is not removed with its last copy. A new one is held. hold() fails for a
  // file that is gone, and hold_pack() also for one that is lost or being emptied.
  void add_file(std::uint32_t file);
  bool hold(std::uint32_t file);
  bool hold_pack(std::uint32_t file);
  void let_go(std::uint32_t file);
  std::vector<std::uint32_t> ids() const;

  // A file that is shorter has been cut. Nothing for one that is gone or lost.
  std::optional<std::uint64_t> written_length(std::uint32_t file) const;
  void note_written(std::uint32_t file, std::uint64_t end);

  // A copy in a pack is charged here; a file of its own is charged frame by frame.
  void add_copy(const Location& location);
  void charge_frame(std::uint32_t file, std::uint64_t frame, std::uint64_t bytes);
  void charge_like(std::uint32_t file, std::uint32_t original);
  void release(const Location& location);

  // Each is answered with note_reclaimed(), and counts as dead space until then.
  std::vector<DeadSpace> take_dead_space();
  enum class Outcome : std::uint8_t { kFreed, kPutOff, kFailed };
  void note_reclaimed(const DeadSpace& dead, Outcome outcome);
  // What was put off is dead space again, and urgent.
  void recall_put_off();
  bool has_dead_space() const { return unreclaimed_ != 0; }
  bool is_being_removed(std::uint32_t file) const;

  std::uint64_t used_bytes() const { return used_; }
  std::uint64_t bytes_ever_charged() const { return ever_charged_; }
  // Whether any wanted copy may be in a directory that is away.
  bool misses_any() const { return unseen_files_ > 0; }

  // These are as in SpillStore.
  std::uint64_t copy_bytes() const { return copy_bytes_; }
  std::uint64_t size_of(const Location& location) const;
  bool is_lost(std::uint32_t file) const;
  void note_lost(std::uint32_t file);
  std::uint64_t lost_files() const { return lost_files_; }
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
    std::uint64_t holds = 0;
    std::uint64_t charged = 0;
    std::uint64_t written = 0;
    Density density;
    bool removing = false;  // Stays listed until it is gone, which keeps its id taken.
    bool lost = false;
    bool unseen = false;
    bool keeps_dead_pages = false;
    bool taken_as_thin = false;
    bool passed_over = false;                       // Handed out as thin, and unchanged since.
    std::vector<std::uint8_t> copies_on_page;       // Packs only.
    std::map<std::uint64_t, std::uint64_t> frames;  // Own files only: what each was charged.
  };
  using Guard = std::lock_guard<std::mutex>;

  // The rest need the mutex. These give null for a file that is gone or being removed.
  const File* find(std::uint32_t file) const;
  File* find(std::uint32_t file);
  void charge(File& file, std::uint64_t bytes);
  // The changes wrap to subtract.
  void change_density(File& pack, std::uint64_t live, std::uint64_t kept);
  void pass_over(File& pack);
  void note_absent(std::span<const Directories::Found> on_disk, Directories& directories);
  void note_gaps(std::uint32_t id, const File& pack);
  void note_dead(const DeadSpace& dead);
  bool drop_pages(File& pack, const Location& location);
  void remove_if_unused(std::uint32_t id, File& file);

  mutable std::mutex mutex_;
  std::unordered_map<std::uint32_t, File> files_;
  std::vector<DeadSpace> dead_;
  std::unordered_map<std::uint32_t, std::vector<DeadSpace>> put_off_;  // By file.
  Density density_;  // Of the packs that are not passed over.
  std::uint32_t last_id_ = 0;
  // Written under the mutex.
  std::atomic<std::uint64_t> unreclaimed_ = 0;
  std::atomic<std::uint64_t> used_ = 0;
  std::atomic<std::uint64_t> copy_bytes_ = 0;
  std::atomic<std::uint64_t> ever_charged_ = 0;
  std::atomic<std::uint64_t> lost_files_ = 0;
  std::atomic<std::uint64_t> unseen_files_ = 0;
};

}  // namespace spillway::iouring
