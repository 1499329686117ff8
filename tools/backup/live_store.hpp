#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "shm/coordinator/persist/catalog/catalog.hpp"
#include "shm/segment/segment.hpp"
#include "spillway/client.hpp"

namespace spillway::tools {

// A running persistent store, as a backup sees it. It is one more worker, so whatever it holds is
// given back when its process ends.
class LiveStore {
 public:
  // Fails for a scratch store, and for another user's.
  static Result<LiveStore> attach(const AttachOptions& options);

  std::vector<std::string> directories() const { return segment_->preamble.spill_directories(); }
  std::uint32_t sub_directories() const { return segment_->shape.spill_sub_directories; }
  bool compresses() const;

  Result<std::unique_ptr<iouring::Catalog::Contents>> flush_and_read_catalog(
      const std::function<void(double)>& on_progress) const;
  // Since attach(). A new coordinator may reuse file ids, so a listed place may hold another block.
  bool has_restarted() const;
  // Whether the listed copy is still all that the store has of that block.
  bool depends_on(const iouring::CatalogEntry& catalog_entry) const;
  // Pins the block that has the catalog entry's name now, and makes the entry describe it for as
  // long as this object lives. Fails with kNotFound if there is none that a save would list.
  Result<StreamReader> open_current(iouring::CatalogEntry& catalog_entry);

 private:
  explicit LiveStore(Client client);

  Client client_;
  std::shared_ptr<const segment::Segment> segment_;
  std::uint64_t coordinator_starts_;
  std::set<std::string> groups_;  // That catalog entries point to.
};

}  // namespace spillway::tools
