#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <unordered_set>
#include <vector>

#include "iouring/spill_store.hpp"
#include "iouring/verify.hpp"
#include "shm/coordinator/persist/catalog/contents.hpp"
#include "shm/coordinator/persist/commit.hpp"
#include "shm/segment/segment.hpp"

namespace spillway::coordinator {

// A sync that succeeds says nothing of a copy whose file has failed one before, or that an earlier
// coordinator wrote, as its volume may have lost it since. Such a copy is read back before it is
// listed. For the committer's thread.
class UnsyncedCopies {
 public:
  UnsyncedCopies(const segment::Segment& segment, iouring::SpillStore& disk,
                 const Inheritance& inheritance);

  // After the commit's files are synced. Withholds the shards with a copy that is not on the disk.
  void vet(Commit& commit);

 private:
  using Source = iouring::CopyVerifier::Source;
  struct Suspect {
    std::uint32_t shard;
    iouring::CatalogEntry catalog_entry;
    Status verdict = {};
  };

  std::map<std::uint32_t, std::vector<Suspect>> find_suspects(const Commit& commit) const;
  // The suspects are in this file, and in order.
  Status secure(std::uint32_t file, std::vector<Suspect>& suspects);
  // Returns how many are sound.
  std::size_t verify(std::vector<Suspect>& suspects, Source source) const;

  const segment::Segment& segment_;
  iouring::SpillStore& disk_;
  const std::uint32_t last_inherited_file_;
  std::map<std::uint32_t, std::unordered_set<std::uint64_t>> inherited_;  // Offsets, by file.
  std::set<std::uint32_t> written_again_;
};

}  // namespace spillway::coordinator
