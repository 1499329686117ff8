#pragma once

#include "shm/coordinator/config.hpp"
#include "shm/segment/memory/shm_file.hpp"

namespace spillway::coordinator {

// It is a whole store of an earlier layout.
bool awaits_upgrade(const segment::ShmFile& file);

// Puts a copy in today's layout in the place of a store's segment, ready to be adopted. The caller
// has the lock on byte 0. Until the copy takes its name in one step the old segment is only read,
// so a failure or a kill leaves it as it was.
//
// Fails with kAlreadyExists if workers are attached, kNoSpace, kCorrupt, kInterrupted, or as
// require_adoptable() does.
Status upgrade_store(const segment::ShmFile& file, const StoreConfig& config);

// By a process that may have been killed, and takes seconds to give back its copy.
bool is_being_upgraded(const segment::ShmFile& file);

}  // namespace spillway::coordinator
