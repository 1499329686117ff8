#pragma once

#include <array>
#include <cstdint>

#include "alloc/slab.hpp"

namespace spillway::alloc {

struct TreeNode {
  Logged<std::uint64_t> key;
  std::array<Logged<Id>, 2> child;  // Left, right.
  Logged<Id> parent;
};

struct Tree {
  Logged<Id> root;
  Logged<Id> first;
  Logged<Id> last;

  bool empty() const { return root == kNil; }
};

// An intrusive set in key order, equal keys in order of insertion. It is a treap: a change costs
// two rotations on average whatever the size, so it logs few words, and appending needs no search.
class OrderedSet {
 public:
  OrderedSet(Tree& tree, Column<TreeNode> nodes) : tree_(tree), nodes_(nodes) {}

  void insert(Transaction& txn, Id id, std::uint64_t key);
  void erase(Transaction& txn, Id id);
  // The record after `id`, or the first if that is kNil.
  Id after(Id id) const { return id == kNil ? tree_.first.get() : neighbour(id, kRight); }

 private:
  static constexpr bool kLeft = false;
  static constexpr bool kRight = true;

  Id neighbour(Id id, bool side) const;
  Logged<Id>& link_to(Id id);
  void rotate_up(Transaction& txn, Id id);

  Tree& tree_;
  Column<TreeNode> nodes_;
};

}  // namespace spillway::alloc
