#include "alloc/lru.hpp"

namespace spillway::alloc {

void Lru::insert(Transaction& txn, Id group, Id block, std::uint64_t stamp, std::uint64_t bytes) {
  LruGroup& members = groups_[group];
  const bool was_filed = !members.blocks.empty();
  block_order(group).insert(txn, block, stamp);
  txn.add(members.bytes, bytes);
  txn.add(pool_.bytes, bytes);
  if (members.blocks.first == block) refile_group(txn, group, was_filed);
}

void Lru::erase(Transaction& txn, Id group, Id block, std::uint64_t bytes) {
  LruGroup& members = groups_[group];
  const bool was_oldest = members.blocks.first == block;
  block_order(group).erase(txn, block);
  txn.subtract(members.bytes, bytes);
  txn.subtract(pool_.bytes, bytes);
  if (was_oldest) refile_group(txn, group, true);
}

void Lru::refile_group(Transaction& txn, Id group, bool was_filed) {
  const Id oldest = groups_[group].blocks.first;
  if (was_filed && oldest != kNil && pool_.groups.first == pool_.groups.last) {
    txn.set(group_nodes_[group].key, blocks_[oldest].key);  // Alone, it has no order to upset.
    return;
  }
  if (was_filed) group_order().erase(txn, group);
  if (oldest != kNil) group_order().insert(txn, group, blocks_[oldest].key);
}

Lru::Walk::Cursor Lru::Walk::cursor_after(Id group, Id passed) const {
  if (group == kNil) return {};
  const Id block = lru_.block_order(group).after(passed);
  return {block == kNil ? 0 : lru_.blocks_[block].key.get(), group, passed, block};
}

// A group is opened only once its oldest block is passed. From then on its key is fixed, so the
// walk cannot meet it twice.
Id Lru::Walk::peek() {
  if (current_.passed != kNil) {
    const Cursor next = cursor_after(current_.group, current_.passed);
    if (next.block != kNil) opened_.push(next);
  }
  Id unopened = lru_.group_order().after(last_opened_);
  if (unopened != kNil && unopened == spared_group_) unopened = lru_.group_order().after(unopened);

  current_ = cursor_after(unopened, kNil);
  if (!opened_.empty() && (current_.block == kNil || opened_.top().stamp <= current_.stamp)) {
    current_ = opened_.top();
    opened_.pop();
  }
  return current_.block;
}

void Lru::Walk::pass() {
  if (current_.passed == kNil) last_opened_ = current_.group;
  current_.passed = current_.block;
}

}  // namespace spillway::alloc
