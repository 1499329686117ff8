#pragma once

#include <vector>

#include "shm/coordinator/persist/catalog/contents.hpp"
#include "shm/coordinator/persist/commit.hpp"
#include "shm/store/transactions/lock.hpp"

namespace spillway::coordinator {

// For a segment whose coordinator has died. Its volume may since have lost any copy that is not
// listed, so no block relies on one that need not. Returns the copies that its rows then name. It
// begins and ends unlocked.
Result<std::vector<iouring::Location>> reconcile_with_catalog(
    store::Lock& lock, const std::vector<iouring::CatalogEntry>& catalog_entries,
    Inheritance& inheritance);

}  // namespace spillway::coordinator
