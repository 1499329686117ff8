#include "alloc/ordered_set.hpp"

namespace spillway::alloc {
namespace {

// Scrambled, as ids often arrive in key order. It is a bijection, so priorities never tie.
std::uint32_t priority(Id id) {
  id = (id ^ (id >> 16U)) * 0x7feb352dU;
  id = (id ^ (id >> 15U)) * 0x846ca68bU;
  return id ^ (id >> 16U);
}

}  // namespace

[[gnu::flatten]] void OrderedSet::insert(Transaction& txn, Id id, std::uint64_t key) {
  Id parent = tree_.last;
  bool side = kRight;
  if (parent == kNil || key >= nodes_[parent].key) {
    txn.set(tree_.last, id);
  } else {
    for (Id at = tree_.root; at != kNil; at = nodes_[at].child[side]) {
      parent = at;
      side = key >= nodes_[at].key;
    }
  }
  if (parent == kNil || (parent == tree_.first && side == kLeft)) txn.set(tree_.first, id);

  TreeNode& node = nodes_[id];
  txn.set(node.key, key);
  txn.set(node.child[kLeft], kNil);
  txn.set(node.child[kRight], kNil);
  txn.set(node.parent, parent);
  txn.set(parent == kNil ? tree_.root : nodes_[parent].child[side], id);
  while (node.parent != kNil && priority(id) > priority(node.parent)) rotate_up(txn, id);
}

[[gnu::flatten]] void OrderedSet::erase(Transaction& txn, Id id) {
  if (id == tree_.first) txn.set(tree_.first, neighbour(id, kRight));
  if (id == tree_.last) txn.set(tree_.last, neighbour(id, kLeft));

  TreeNode& node = nodes_[id];
  while (node.child[kLeft] != kNil && node.child[kRight] != kNil) {
    rotate_up(txn, node.child[priority(node.child[kRight]) > priority(node.child[kLeft])]);
  }
  const Id heir = node.child[node.child[kLeft] == kNil];
  txn.set(link_to(id), heir);
  if (heir != kNil) txn.set(nodes_[heir].parent, node.parent);
}

Id OrderedSet::neighbour(Id id, bool side) const {
  if (Id below = nodes_[id].child[side]; below != kNil) {
    while (nodes_[below].child[!side] != kNil) below = nodes_[below].child[!side];
    return below;
  }
  Id parent = nodes_[id].parent;
  while (parent != kNil && nodes_[parent].child[side] == id) {
    id = parent;
    parent = nodes_[id].parent;
  }
  return parent;
}

Logged<Id>& OrderedSet::link_to(Id id) {
  const Id parent = nodes_[id].parent;
  if (parent == kNil) return tree_.root;
  return nodes_[parent].child[nodes_[parent].child[kRight] == id];
}

void OrderedSet::rotate_up(Transaction& txn, Id id) {
  TreeNode& node = nodes_[id];
  const Id parent_id = node.parent;
  TreeNode& parent = nodes_[parent_id];
  const bool side = parent.child[kRight] == id;
  const Id inner = node.child[!side];

  txn.set(link_to(parent_id), id);
  txn.set(node.parent, parent.parent);
  txn.set(node.child[!side], parent_id);
  txn.set(parent.parent, id);
  txn.set(parent.child[side], inner);
  if (inner != kNil) txn.set(nodes_[inner].parent, parent_id);
}

}  // namespace spillway::alloc
