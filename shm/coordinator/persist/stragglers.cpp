#include "shm/coordinator/persist/stragglers.hpp"

#include "shm/store/shelves.hpp"
#include "shm/store/staging.hpp"

namespace spillway::coordinator {

Stragglers::Shelf& Stragglers::add(store::Locked& locked, std::uint32_t shelf,
                                   const std::vector<store::Id>& blocks) {
  Shelf& added = shelves_.emplace_back();
  added.notes.take(locked, shelf, blocks);
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    const iouring::Listing& listing = added.notes.listings[index];
    if (listing.copy.file != 0) continue;
    const store::Id id = added.kept.emplace_back(blocks[index]);
    store::begin_keeping(locked, id);
    iouring::WriteRequest& write = added.writes.emplace_back();
    write.name = listing.name;
    write.tally = &added.tally;
    write.bytes = store::payload_of(locked.segment, id);
    added.bytes += listing.size;
  }
  bytes_ += added.bytes;
  numbers_.insert(shelf);
  unsubmitted_.push_back(&added);
  return added;
}

void Stragglers::submit(iouring::SpillStore& disk) {
  for (Shelf* shelf : unsubmitted_) {
    for (iouring::WriteRequest& write : shelf->writes) disk.write(write);
  }
  unsubmitted_.clear();
}

std::uint64_t Stragglers::frames_ended() const {
  return empty() ? 0 : shelves_.front().tally.frames_ended;
}

Stragglers::Shelf* Stragglers::ended() {
  if (empty()) return nullptr;
  Shelf& oldest = shelves_.front();
  return oldest.tally.requests_done == oldest.writes.size() ? &oldest : nullptr;
}

Status Stragglers::settle(store::Locked& locked, Shelf& shelf, std::vector<RetiredCopy>& unused) {
  Status outcome;
  std::size_t next = 0;
  for (iouring::Listing& listing : shelf.notes.listings) {
    if (listing.copy.file != 0) continue;
    const iouring::WriteRequest& write = shelf.writes[next];
    const auto copy = write.status ? std::optional(write.location) : std::nullopt;
    if (!store::end_keeping(locked, shelf.kept[next++], copy) && copy)
      unused.push_back({shelf.notes.shelf, *copy});
    listing.copy = write.location;
    segment::DiskTraffic& traffic = locked.control.statistics.disk.writes;
    (copy ? traffic.blocks : traffic.errors).add();
    traffic.bytes.add(copy ? listing.size : 0);
    if (outcome) outcome = write.status;
  }
  return outcome;
}

void Stragglers::drop_oldest() {
  bytes_ -= shelves_.front().bytes;
  numbers_.erase(shelves_.front().notes.shelf);
  shelves_.pop_front();
}

}  // namespace spillway::coordinator
