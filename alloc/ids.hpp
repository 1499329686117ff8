#pragma once

#include <cstddef>
#include <cstdint>

#include "alloc/journal.hpp"

namespace spillway::alloc {

// A record's index in its table. Unlike a pointer it means the same in every process.
using Id = std::uint32_t;
inline constexpr Id kNil = 0;

// One field of every record in a table.
template <typename Field>
class Column {
 public:
  template <typename Record>
  Column(Record* table, Field& field_of_first)
      : first_(reinterpret_cast<std::byte*>(&field_of_first)), stride_(sizeof(*table)) {}

  Field& operator[](Id id) const { return *reinterpret_cast<Field*>(first_ + id * stride_); }

 private:
  std::byte* first_;
  std::size_t stride_;
};

// Hands out the ids of a table, 1 and up, reusing freed ones first so that few pages are touched.
struct IdAllocator {
  Logged<Id> first_free;
  Logged<Id> high_water;
  Logged<std::uint32_t> used;

  // The table must have a row to spare. `link` chains the free records.
  SPILLWAY_HOT_INLINE Id take(Transaction& txn, Column<Logged<Id>> link) {
    txn.add(used, 1);
    if (first_free == kNil) {
      txn.add(high_water, 1);
      return high_water;
    }
    const Id id = first_free;
    txn.set(first_free, link[id]);
    return id;
  }

  SPILLWAY_HOT_INLINE void give_back(Transaction& txn, Column<Logged<Id>> link, Id id) {
    txn.subtract(used, 1);
    txn.set(link[id], first_free);
    txn.set(first_free, id);
  }
};

}  // namespace spillway::alloc
