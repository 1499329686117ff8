#pragma once

#include <cstdint>
#include <queue>
#include <vector>

#include "alloc/ordered_set.hpp"

namespace spillway::alloc {

// One group's candidates for eviction in one pool.
struct LruGroup {
  TreeNode node;  // Keyed by its oldest block.
  Tree blocks;
  Logged<std::uint64_t> bytes;
};

struct LruPool {
  Tree groups;
  Logged<std::uint64_t> bytes;
};

// A pool's candidates by the stamp under which each was filed. Kept per group, so that a group is
// passed over in one step however many of the oldest blocks are its own.
class Lru {
 public:
  Lru(LruPool& pool, Column<LruGroup> groups, Column<TreeNode> group_nodes, Column<TreeNode> blocks)
      : pool_(pool), groups_(groups), group_nodes_(group_nodes), blocks_(blocks) {}

  void insert(Transaction& txn, Id group, Id block, std::uint64_t stamp, std::uint64_t bytes);
  void erase(Transaction& txn, Id group, Id block, std::uint64_t bytes);

  std::uint64_t bytes_outside(Id group) const {
    return pool_.bytes - (group == kNil ? 0 : groups_[group].bytes.get());
  }

  // Merges the groups, oldest block first.
  class Walk {
   public:
    Walk(const Lru& lru, Id spared_group) : lru_(lru), spared_group_(spared_group) {}

    // The oldest block not yet passed, or kNil. Before the next call, either pass() it, or erase
    // it, inserting it again only under a later stamp.
    Id peek();
    void pass();

   private:
    struct Cursor {
      std::uint64_t stamp = 0;
      Id group = kNil;
      Id passed = kNil;  // The last block passed in this group; it stays where it is.
      Id block = kNil;
      bool operator<(const Cursor& other) const { return stamp > other.stamp; }
    };
    Cursor cursor_after(Id group, Id passed) const;

    const Lru& lru_;
    Id spared_group_;
    Id last_opened_ = kNil;
    Cursor current_;
    std::priority_queue<Cursor> opened_;
  };

 private:
  OrderedSet group_order() const { return {pool_.groups, group_nodes_}; }
  OrderedSet block_order(Id group) const { return {groups_[group].blocks, blocks_}; }
  void refile_group(Transaction& txn, Id group, bool was_filed);

  LruPool& pool_;
  Column<LruGroup> groups_;
  Column<TreeNode> group_nodes_;
  Column<TreeNode> blocks_;
};

}  // namespace spillway::alloc
