#pragma once

#include <functional>
#include <vector>

#include "shm/coordinator/persist/commit.hpp"
#include "shm/coordinator/persist/data_directory.hpp"
#include "shm/store/transactions/lock.hpp"

namespace spillway::coordinator {

// Joins a segment to its data directory. A new one takes on the listed blocks, as blocks on disk,
// and none of them is read. Returns the copies to keep, with those that only the catalog has also
// in `inheritance`. It ends unlocked. `on_progress` is told what part is done, and false gives it
// up.
Result<std::vector<iouring::Location>> reopen(store::Lock& lock, DataDirectory& data_directory,
                                              const std::function<bool(double)>& on_progress,
                                              Inheritance& inheritance);

}  // namespace spillway::coordinator
