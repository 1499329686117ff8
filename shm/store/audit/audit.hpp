#pragma once

#include <string>
#include <vector>

#include "shm/store/transactions/lock.hpp"

namespace spillway::store {

struct Audit {
  std::vector<std::string> problems;  // Empty if the metadata is sound.
  // Every record is checked against its neighbours. Totals can be checked against a count only if
  // nothing changed while it was made, as is certain in a small store and an idle one.
  bool totals_checked = false;
};

// Changes nothing, and trusts nothing that it reads. It lets others in as it goes.
Result<Audit> audit(Lock& lock, const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
