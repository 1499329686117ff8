#pragma once

#include "alloc/ids.hpp"

namespace spillway::alloc {

struct ListLinks {
  Logged<Id> previous;
  Logged<Id> next;
};

// An intrusive queue of a table's records.
struct List {
  Logged<Id> first;
  Logged<Id> last;

  bool empty() const { return first == kNil; }

  SPILLWAY_HOT_INLINE void push_back(Transaction& txn, Column<ListLinks> links, Id id) {
    txn.set(links[id].previous, last);
    txn.set(links[id].next, kNil);
    txn.set(last == kNil ? first : links[last].next, id);
    txn.set(last, id);
  }

  SPILLWAY_HOT_INLINE void erase(Transaction& txn, Column<ListLinks> links, Id id) {
    const Id previous = links[id].previous;
    const Id next = links[id].next;
    txn.set(previous == kNil ? first : links[previous].next, next);
    txn.set(next == kNil ? last : links[next].previous, previous);
  }

  // `visit` may erase the record that it is given.
  template <typename Visit>
  void for_each(Column<ListLinks> links, Visit visit) const {
    for (Id id = first; id != kNil;) {
      const Id next = links[id].next;
      visit(id);
      id = next;
    }
  }
};

}  // namespace spillway::alloc
