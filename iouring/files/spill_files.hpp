#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "iouring/files/directories.hpp"
#include "iouring/files/request.hpp"
#include "iouring/format/location.hpp"

namespace spillway::iouring {

// The metadata of the store's files: what they are charged, how much of that is alive, and which
// are lost. Space returns only as whole files, and a file goes with its last copy. It is
// thread-safe, and asks no file system.
class SpillFiles {
 public:
  // Before another thread calls it. Keeps `live`; all other files are dead.
  void adopt(std::span<const Location> live, std::span<const Directories::Found> on_disk,
             Directories& directories);

  // An id whose name hashes to that directory.
  Result<std::uint32_t> next_id_in(const Directories& directories, std::size_t directory);
  // A file that is held is not removed with its last copy. A new one is held. hold() fails for a
  // file that is gone, and hold_pack() also for one that is lost or being emptied.
  void add_file(std::uint32_t file);
  // Its records are as dense as they can be made.
  void note_repacked_into(std::uint32_t file);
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

  // A file with no copy left. It stays charged until note_removed().
  std::optional<std::uint32_t> next_dead_file() const;
  void note_removed(std::uint32_t file);
  std::uint64_t removals() const { return removals_; }

  // The room that a round may take, and the live bytes that it may move anyway from one pack.
  struct Room {
    std::uint64_t usual = 0;
    std::uint64_t for_one_pack = 0;
  };
  Round begin_round(const RepackingNeed& need, std::uint64_t shortfall, Room room);
  void end_round() { being_repacked_ = 0; }
  std::uint64_t bytes_being_repacked() const { return being_repacked_; }
  // The room that it takes to empty any one pack.
  std::uint64_t reserve_bytes() const { return std::min(largest_pack_.load(), used_ / 8); }
  // Whether a round has left a pack behind, so that it cost space and freed none.
  bool has_stranded_pack() const;

  std::uint64_t used_bytes() const { return used_; }
  std::uint64_t bytes_ever_charged() const { return ever_charged_; }
  // Whether any wanted copy may be in a directory that is away.
  bool misses_any() const { return unseen_files_ > 0; }

  // These are as in SpillStore.
  std::uint64_t copy_bytes() const;
  std::uint64_t dead_bytes() const;
  std::uint64_t size_of(const Location& location) const;
  bool is_lost(std::uint32_t file) const;
  void note_lost(std::uint32_t file);
  std::uint64_t lost_files() const { return lost_files_; }
  bool has_thin_packs() const;
  bool was_taken_as_thin(std::uint32_t file) const;
  void reconsider_packs();

 private:
  struct File {
    std::uint64_t copies = 0;
    std::uint64_t holds = 0;
    std::uint64_t charged = 0;
    std::uint64_t written = 0;
    std::uint64_t live = 0;   // Packs only: the bytes of their copies,
    std::uint64_t added = 0;  // and those with the released ones.
    bool shared = false;      // It has held several copies.
    bool dense = false;       // Repacking wrote it.
    bool removing = false;    // Stays listed until it is gone, which keeps its id taken.
    bool lost = false;
    bool unseen = false;
    bool taken_as_thin = false;
    bool passed_over = false;                       // Handed out as thin, and unchanged since.
    std::map<std::uint64_t, std::uint64_t> frames;  // Own files only: what each was charged.

    bool is_pack() const { return added != 0; }
    bool can_be_repacked() const { return is_pack() && !removing && !unseen; }
    // What repacking would free.
    std::uint64_t waste() const;
  };
  struct Totals {
    std::uint64_t copy_bytes = 0;
    std::uint64_t waste = 0;
    // Of the packs that are not passed over.
    std::uint64_t fresh_waste = 0;
    std::uint64_t fresh_charged = 0;

    bool are_thin() const;
  };
  using Guard = std::lock_guard<std::mutex>;

  // The rest need the mutex. These give null for a file that is gone or being removed.
  const File* find(std::uint32_t file) const;
  File* find(std::uint32_t file);
  void charge(File& file, std::uint64_t bytes);
  // Adds the file to the totals, or with -1 takes it off.
  void count(const File& file, int sign);
  template <typename Edit>
  void change(File& file, Edit edit);
  void note_absent(std::span<const Directories::Found> on_disk, Directories& directories);
  void remove_if_unused(std::uint32_t id, File& file);

  mutable std::mutex mutex_;
  std::unordered_map<std::uint32_t, File> files_;
  std::deque<std::uint32_t> dead_;
  Totals totals_;
  std::uint32_t last_id_ = 0;
  // Written under the mutex.
  std::atomic<std::uint64_t> removals_ = 0;
  std::atomic<std::uint64_t> used_ = 0;
  std::atomic<std::uint64_t> largest_pack_ = 0;  // Of those that are shared.
  std::atomic<std::uint64_t> being_repacked_ = 0;
  std::atomic<std::uint64_t> ever_charged_ = 0;
  std::atomic<std::uint64_t> lost_files_ = 0;
  std::atomic<std::uint64_t> unseen_files_ = 0;
};

}  // namespace spillway::iouring
