#pragma once

#include <cstdint>
#include <string>

#include "spillway/level.hpp"
#include "spillway/view.hpp"

namespace spillway {

namespace detail {
struct Successor;
}

// Which block a name had in a store, or that it had none. It stands for that block wherever it is
// spilled or moved to, and for no later one, even with the same bytes. It pins nothing.
class Revision {
 public:
  bool exists() const { return row_ != 0; }

 private:
  friend class Client;
  friend struct detail::Successor;

  std::string name_;
  std::uint32_t row_ = 0;
  std::uint64_t birth_ = 0;
  // What its successor inherits.
  std::uint64_t expires_at_ = 0;
  Level level_ = Level::kNone;
  std::string group_;
};

// From Client::get_for_update().
struct Current {
  View view;  // Empty unless `revision.exists()`.
  Revision revision;
};

}  // namespace spillway
