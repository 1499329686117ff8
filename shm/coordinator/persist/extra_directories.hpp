#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "shm/coordinator/persist/catalog/catalog.hpp"

// A persistent store has one extra directory, `spillway-<uuid>`, in each --spill-dir that it was
// ever given. A file in it, `home`, names the store's own directory, so that a copy of that cannot
// take it over.
namespace spillway::coordinator {

// Finds the `recorded` extra directories, in `parents` or else where they were, and names a new one
// for each other parent. Changes nothing. Fails if one is missing, or is still another directory's.
Result<std::vector<std::string>> locate_extra_directories(const std::string& data_directory,
                                                          const std::vector<std::string>& recorded,
                                                          const std::vector<std::string>& parents);
Status require_extra_directory(const std::string& data_directory, const std::string& extra);
// Creates it if it is new. Durable on return.
Status claim_extra_directory(const std::string& data_directory, const std::string& extra,
                             const iouring::Catalog::Sync& sync);

// With any that lead to it. Durable on return.
Status make_lasting_directory(const std::string& path, const iouring::Catalog::Sync& sync);
// Of a data directory or an extra directory. Leaves other files, and `home` and the catalog.
Status remove_spill_files(const std::string& directory);
// Does nothing if it is missing or another's.
Status remove_extra_directory(const std::string& data_directory, const std::string& extra);

}  // namespace spillway::coordinator
