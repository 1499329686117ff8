#pragma once

#include <memory>

#include "shm/coordinator/config.hpp"
#include "shm/coordinator/persist/data_directory.hpp"
#include "shm/segment/slot_lock.hpp"

// Creating, claiming and removing a store's segment. The lock on byte 0 decides every race.
namespace spillway::coordinator {

// Makes an empty file an empty store, which is still Life::kStarting.
Result<std::shared_ptr<segment::Segment>> create_segment(
    const segment::ShmFile& file, const segment::Shape& shape, const std::string& id,
    const std::vector<std::string>& directories);

struct ClaimedStore {
  std::shared_ptr<segment::Segment> segment;
  segment::SlotLock slot_lock;
  bool adopted;                                   // If not, it is still Life::kStarting.
  std::unique_ptr<DataDirectory> data_directory;  // Of a persistent store.
};

// Adopts the store if it is whole, upgrading it if need be, and else clears what is there and
// creates it.
Result<ClaimedStore> claim_store(const StoreConfig& config);

bool has_workers(const segment::ShmFile& file);

// These are for any layout version. The caller has the lock on byte 0.
void mark_stopped(const segment::ShmFile& file);
Status remove_store(const segment::ShmFile& file);

}  // namespace spillway::coordinator
