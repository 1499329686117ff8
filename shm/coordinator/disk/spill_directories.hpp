#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "shm/coordinator/disk/spill_owner.hpp"
#include "shm/os/descriptor.hpp"
#include "shm/segment/memory/shm_file.hpp"
#include "spillway/status.hpp"

// A store has one `blockmgr-<its id>` in each spill directory. A file in it, `owner`, names the
// store, so that a directory whose store is gone can be told from one whose store is elsewhere.
namespace spillway::coordinator {

std::string new_store_id();
// Absolute, without repeats, and the default if `parents` is empty.
std::vector<std::string> name_spill_directories(const std::vector<std::string>& parents,
                                                const std::string& id);

// Creates those that are missing, and refuses one that is not ours. `shared_with` is a gid or -1.
// When `adopting`, one that is missing or whose disk has failed is left to the spill layer.
Status prepare_spill_directories(const std::vector<std::string>& directories,
                                 const segment::StoreName& store, std::int64_t shared_with,
                                 bool adopting);
// For SpillStore::Setup: makes a directory again, with its owner file, and holds it. A persistent
// store's is never made again, as an empty one would pass for the store.
std::function<Status(std::size_t)> spill_directory_restorer(
    const std::vector<std::string>& directories, const segment::StoreName& store,
    std::int64_t shared_with);
// Removes only real directories of that user and id, whatever a segment claims.
Status remove_spill_directories(const std::vector<std::string>& directories, const std::string& id,
                                uid_t user);
// A coordinator keeps the result for as long as it serves; see hold_directory().
std::vector<os::Descriptor> hold_spill_directories(const std::vector<std::string>& directories);
// Removes this user's directories beside `directories` whose stores are known to be gone.
void remove_orphans(const std::vector<std::string>& directories);

// A directory of this user's whose store shows no sign of life.
struct Leftover {
  std::string directory;
  SpillOwner owner;
  std::uint64_t disk_bytes = 0;
};

std::vector<Leftover> find_leftovers(const std::string& parent);
// Takes the caller's word that an unseen store is gone. Fails with kAlreadyExists for a live one.
Status remove_leftover(const std::string& directory);

}  // namespace spillway::coordinator
