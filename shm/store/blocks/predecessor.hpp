#pragma once

#include <cstdint>

#include "shm/store/expiry/expiry.hpp"

// What a conditional put must find under its name. A block's state word changes when it spills or
// moves, but its birth does not, and no two blocks of one row have the same.
namespace spillway::store {

struct Predecessor {
  Id row = kNil;  // kNil if the name must have no block.
  std::uint64_t birth = 0;

  // `sealed` is what the name has: in a bucket that is latched, or will be latched as it was seen.
  bool is(const Segment& segment, Id sealed) const {
    return sealed == row && (row == kNil || segment.entries[row].birth == birth);
  }
  // Takes no lock, so only false is certain.
  bool may_have(const Segment& segment, const Name& name) const {
    const Found found = find_live(segment, name);
    return is(segment, found.id) || !unchanged(segment, found) || segment.has_grown();
  }
};

[[gnu::noinline]] inline Status name_has_changed(std::string_view name) {
  return {Code::kChanged,
          "block " + quote_name(name) + " has changed since it was read; read it again"};
}

}  // namespace spillway::store
