#pragma once

#include <string>
#include <vector>

#include "iouring/format/location.hpp"
#include "shm/segment/layout/layout.hpp"
#include "shm/segment/memory/shm_file.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/upgrade/old_bytes.hpp"
#include "spillway/options.hpp"

namespace spillway::upgrade {

struct OldGroup {
  std::string name;
  Level level = Level::kNone;
  std::uint64_t blocks = 0;
  std::uint64_t expected_blocks = 0;
  std::uint64_t lost_blocks = 0;
  std::uint64_t lease_ends = 0;  // As in segment::Group.

  bool in_use() const { return blocks != 0 || expected_blocks != 0 || lease_ends != 0; }
};

struct OldBlock {
  std::uint64_t row = 0;
  std::string name;
  std::uint64_t group = 0;
  Level level = Level::kNone;
  TypeTag type = kRawBytes;
  std::uint64_t length = 0;
  std::uint64_t last_use = 0;
  bool in_memory = false;  // In a pool, or staged.
  bool staged = false;
  iouring::Location copy;
  store::Times times;
};

// What is to be carried over.
struct Inventory {
  std::vector<OldGroup> groups;  // By row.
  // Those that start on a page come first, so that the pools fill with no gaps.
  std::vector<std::uint32_t> block_rows;
  std::uint64_t name_tail_rows = 0;
  std::uint64_t bytes_in_memory = 0;
  std::uint64_t staged_bytes = 0;  // Of those.
  bool any_expires = false;
};

// A store of any layout, read through its description, as its next coordinator would have found it
// after recovery and reaping. It changes nothing, and trusts nothing that it reads.
class OldStore {
 public:
  // The file must outlive it. Fails with kCorrupt, or kIncompatible for a later description.
  static Result<OldStore> open(const segment::ShmFile& file, std::uint32_t layout_version);

  // Without what depends on the machine.
  alloc::CarveUp sizes();
  segment::Shape shape();

  // Nobody may be attached from here on. Fails with kCorrupt.
  Result<Inventory> take_inventory();
  OldBlock block(std::uint64_t row);
  // The part of a block in memory that starts `from` bytes into it.
  void copy_payload(const OldBlock& block, std::uint64_t from, std::span<std::byte> to);

  // Fails with kCorrupt if anything read so far was wrong.
  Status soundness() const;
  Status damaged(const std::string& problem) const;

  OldBytes bytes;
  segment::Description description{};

 private:
  explicit OldStore(const segment::ShmFile& file)
      : bytes(file.fd(), file.size()), store_(file.name().text()) {}

  Level level_in(const segment::Field& field, std::uint64_t row);
  std::uint64_t lease_end(std::uint64_t row);
  std::vector<OldGroup> read_groups();
  std::string block_name(std::uint64_t row);
  void require_in_pools(std::uint64_t start, std::uint64_t size);

  std::string store_;
};

}  // namespace spillway::upgrade
