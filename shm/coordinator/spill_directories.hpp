#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "shm/segment/shm_file.hpp"
#include "spillway/status.hpp"

// A store has one `blockmgr-<its id>` in each spill directory. A file in it, `owner`, names the
// store, so that a directory whose store is gone can be told from one whose store is elsewhere.
namespace spillway::coordinator {

std::string new_store_id();
// Absolute, without repeats, and the default if `parents` is empty.
std::vector<std::string> name_spill_directories(const std::vector<std::string>& parents,
                                                const std::string& id);

// Creates those that are missing, and refuses one that is not ours. `shared_with` is a gid or -1.
// When `adopting`, one whose disk has failed is passed over, for the spill layer to set aside.
Status prepare_spill_directories(const std::vector<std::string>& directories,
                                 const segment::StoreName& store, std::int64_t shared_with,
                                 bool adopting);
// Removes only real directories of that user and id, whatever a segment claims.
Status remove_spill_directories(const std::vector<std::string>& directories, const std::string& id,
                                uid_t user);
// Removes this user's directories beside `directories` whose stores are gone.
void remove_orphans(const std::vector<std::string>& directories);

}  // namespace spillway::coordinator
